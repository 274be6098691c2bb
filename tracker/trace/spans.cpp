#include "tracker/trace/spans.h"

#include <utility>

namespace vramshim::trace {

void SpanBuilder::Changes::add(const std::vector<Change>& later) {
  for (const Change& change : later) {
    Change& sum = of(change.stack, change.lowest);
    sum.allocated += change.allocated;
    sum.freed += change.freed;
    sum.abandoned += change.abandoned;
    sum.lowest = std::min(sum.lowest, change.lowest);
  }
}

void SpanBuilder::raise_to(const Level& level) {
  rise_.add(fall_.list);
  fall_.list.clear();
  span_.high = level;
  is_empty_ = false;
}

void SpanBuilder::add(const Span& later) {
  fall_.add(later.rise);
  reach(later.high);
  fall_.add(later.fall);
  span_.most_pieces = std::max(span_.most_pieces, later.most_pieces);
}

Span SpanBuilder::finish(const Level& end) {
  span_.end = end;
  span_.rise = rise_.list;
  span_.fall = fall_.list;
  rise_.list.clear();
  fall_.list.clear();
  is_empty_ = true;
  return std::exchange(span_, {});
}

}  // namespace vramshim::trace
