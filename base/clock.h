// Time as plain nanoseconds.
#pragma once

#include <cstdint>
#include <ctime>

#include "base/errno_guard.h"

namespace vramshim {

using Nanoseconds = int64_t;
constexpr Nanoseconds microsecond = 1000;
constexpr Nanoseconds millisecond = 1000 * microsecond;
constexpr Nanoseconds second = 1000 * millisecond;
constexpr Nanoseconds for_ever = INT64_MAX;

inline Nanoseconds to_nanoseconds(timespec time) { return time.tv_sec * second + time.tv_nsec; }
inline timespec to_timespec(Nanoseconds time) { return {time / second, time % second}; }

[[gnu::always_inline]] inline Nanoseconds now(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time;
  clock_gettime(clock, &time);
  return to_nanoseconds(time);
}

// Good to a few milliseconds, and cheap enough for a cache hit.
inline Nanoseconds coarse_now() { return now(CLOCK_MONOTONIC_COARSE); }

inline void sleep_for(Nanoseconds duration) {
  const ErrnoGuard errno_guard;
  const timespec time = to_timespec(duration);
  nanosleep(&time, nullptr);
}

}  // namespace vramshim
