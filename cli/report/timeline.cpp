#include "cli/report/timeline.h"

#include <algorithm>
#include <utility>

namespace vramshim::report {

void Timeline::Span::extend(const Span& later) {
  if (later.most_live.live > most_live.live) most_live = later.most_live;
  if (later.most_charged.charged() > most_charged.charged()) most_charged = later.most_charged;
  last = later.last;
}

void Timeline::append(const Span& span) {
  if (!spans_.empty() && spans_.back().last.time >> width_bits_ == span.last.time >> width_bits_) {
    spans_.back().extend(span);
  } else {
    spans_.push_back(span);
  }
}

void Timeline::add(const Profile::Sample& sample) {
  const Point point{sample, ++added_};
  if (!spans_.empty() && spans_.back().last.time >> width_bits_ == point.time >> width_bits_) {
    Span& span = spans_.back();
    if (point.live > span.most_live.live) span.most_live = point;
    if (point.charged() > span.most_charged.charged()) span.most_charged = point;
    span.last = point;
    return;
  }
  spans_.push_back({point, point, point});
  while (spans_.size() > most_spans_) {
    ++width_bits_;
    for (const Span& span : std::exchange(spans_, {})) append(span);
  }
}

std::vector<Profile::Sample> Timeline::samples() const {
  std::vector<Profile::Sample> samples;
  uint64_t latest = 0;
  for (const Span& span : spans_) {
    std::array points{span.most_live, span.most_charged, span.last};
    std::ranges::sort(points, {}, &Point::serial);
    for (const Point& point : points) {
      if (std::exchange(latest, point.serial) != point.serial) samples.push_back(point);
    }
  }
  return samples;
}

}  // namespace vramshim::report
