// Events summed up over stretches of time. A span is split at its highest point, so who held what
// at a peak stays exact however many spans are merged.
#pragma once

#include <array>
#include <vector>

#include "tracker/trace/event.h"

namespace vramshim::trace {

// One device at one moment.
struct Level {
  Nanoseconds time = 0;
  std::array<uint64_t, 4> by_role{};
  uint64_t reserved = 0;
  uint64_t overhead = 0;  // a part of that
  uint64_t cap = unlimited;
  uint64_t spilled = 0;  // of the roles' bytes, those in host memory
  // So far. Segments, and their refusals, are not counted.
  uint64_t allocations = 0;
  uint64_t refusals = 0;
  uint64_t retries = 0;  // pieces that were granted after a segment had been refused

  uint64_t& of(Role role) { return by_role[static_cast<size_t>(role)]; }
  uint64_t of(Role role) const { return by_role[static_cast<size_t>(role)]; }
  uint64_t pieces() const { return of(Role::piece) + of(Role::direct); }
  uint64_t live() const { return of(Role::plain) + pieces(); }
  // In a sub-allocator's cache. For one with no segments, the vendor's pool is that cache.
  uint64_t idle() const {
    return of(Role::segment) == 0 && of(Role::direct) > 0
               ? minus_or_zero(reserved + spilled, live() + overhead)
               : minus_or_zero(of(Role::segment), of(Role::piece));
  }
  // Charged to the cap besides: our cache, rounding, the vendor's pools.
  uint64_t cached() const { return minus_or_zero(reserved + spilled, live() + idle() + overhead); }
};

// What one stack did.
struct Change {
  uint32_t stack = 0;
  Held allocated{};
  Held freed{};
  Held abandoned{};     // a part of `freed`
  uint64_t lowest = 0;  // the least that it held
};

struct Span {
  Level high;  // the first time that most was live
  Level end;
  uint64_t most_pieces = 0;
  std::vector<Change> rise;  // up to `high`
  std::vector<Change> fall;  // after it

  size_t changes() const { return rise.size() + fall.size(); }
};

// Takes constant time for each event, however often the high point moves.
class SpanBuilder {
 public:
  bool is_empty() const { return is_empty_; }

  // Call `reach` after changing it.
  Change& change_of(uint32_t stack, uint64_t held_so_far) { return fall_.of(stack, held_so_far); }
  void reach(const Level& level) {
    if (is_empty_ || level.live() > span_.high.live()) raise_to(level);
    span_.most_pieces = std::max(span_.most_pieces, level.pieces());
  }
  void add(const Span& later);
  Span finish(const Level& end);

 private:
  // A sparse set: it is emptied at no cost.
  struct Changes {
    std::vector<Change> list;
    std::vector<uint32_t> places;  // by stack

    Change& of(uint32_t stack, uint64_t held_so_far) {
      if (stack >= places.size()) places.resize(stack + 1);
      uint32_t& place = places[stack];
      if (place < list.size() && list[place].stack == stack) return list[place];
      place = list.size();
      return list.emplace_back(Change{.stack = stack, .lowest = held_so_far});
    }
    void add(const std::vector<Change>& later);
  };

  void raise_to(const Level& level);

  Span span_;
  Changes rise_;
  Changes fall_;
  bool is_empty_ = true;
};

}  // namespace vramshim::trace
