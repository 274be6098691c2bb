// When the helper thread should look for old blocks, and which are old.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>

#include "base/clock.h"
#include "base/function_ref.h"

namespace vramshim {

// A block's time is that of the last visit before it was freed. So it is known to be old only if
// its time is earlier than a visit that is itself old.
class DecayClock {
 public:
  explicit DecayClock(Nanoseconds age) : age_(age) {}

  Nanoseconds interval() const { return std::max(age_ / 4, 5 * millisecond); }

  void visit_if_due(FunctionRef<void(Nanoseconds idle_before)> visit) {
    if (age_ == 0 || until_due() > 0) return;
    for (; !visits_.empty() && now() - visits_.front().ended >= age_; visits_.pop_front()) {
      idle_before_ = visits_.front().began;
    }
    const Nanoseconds began = coarse_now();
    visit(idle_before_);
    visits_.push_back({began, now()});
  }

  std::optional<Nanoseconds> until_due() const {
    if (age_ == 0) return std::nullopt;
    return visits_.empty() ? 0
                           : std::max<Nanoseconds>(visits_.back().ended + interval() - now(), 0);
  }

 private:
  struct Visit {
    Nanoseconds began;
    Nanoseconds ended;
  };

  Nanoseconds age_;
  Nanoseconds idle_before_ = 0;
  std::deque<Visit> visits_;
};

}  // namespace vramshim
