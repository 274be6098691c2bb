// What a process does for `vramshim top`, `metrics` and `trim --all`, beyond its misses.
#pragma once

#include "base/clock.h"

namespace vramshim {

// The helper thread serves them at least this often.
constexpr Nanoseconds onlookers_interval = 500 * millisecond;

// Publishes the figures, and empties the caches if that has been asked. Call under no lock.
void serve_onlookers();

// Takes no lock.
void publish_at_exit();

}  // namespace vramshim
