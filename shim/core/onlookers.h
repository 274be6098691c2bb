// What a process does for `vramshim top`, `metrics` and `trim --all`, beyond its misses.
#pragma once

#include "base/knobs.h"
#include "tracker/board/publisher.h"

namespace vramshim {

// A thread of ours serves them at least this often. No thread is started for that by default.
constexpr Nanoseconds onlookers_interval = 500 * millisecond;

// Publishes the figures, and empties the caches if that has been asked. Call under no lock.
void serve_onlookers(Listener thread);
void stop_serving_onlookers(Listener thread);

// Whether a setting keeps a cache that no other thread would be there to give back.
bool needs_thread_for_onlookers(const Knobs& knobs);

// Takes no lock.
void publish_at_exit();

}  // namespace vramshim
