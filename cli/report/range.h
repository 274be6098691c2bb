// The stretch of time that a report is about.
#pragma once

#include <optional>
#include <string>

#include "base/clock.h"

namespace vramshim::report {

// One end of it: "90s" or "1h 30min" since the start, or "14:05" by the clock.
class TimeBound {
 public:
  // Throws a CommandError that names the flag.
  TimeBound(std::string_view flag, const std::string& given);

  // Since a start that is given by the wall clock.
  Nanoseconds after(Nanoseconds start) const;
  bool is_clock_time() const { return is_clock_time_; }
  const std::string& phrase() const { return phrase_; }  // the flag and its value

 private:
  std::string phrase_;
  Nanoseconds time_ = 0;  // or since midnight
  bool is_clock_time_ = false;
};

struct TimeRange {
  std::optional<TimeBound> from;
  std::optional<TimeBound> to;
};

// "2.2 s (14:05:11)". The date is added if it is not that of the start.
std::string time_phrase(Nanoseconds start, Nanoseconds elapsed);
// "2026-03-01 14:05:09", in the local zone.
std::string date_phrase(Nanoseconds wall_time);

}  // namespace vramshim::report
