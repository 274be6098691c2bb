// The shim's life in one process: start, fork and exit. Nothing here is ever destroyed.
#pragma once

#include <atomic>

#include "base/knobs.h"

namespace vramshim::process {

// False before the first GPU call, when disabled, and in a child forked after GPU use.
inline constinit std::atomic<bool> is_active = false;

// Set once any vendor function has been resolved to us or called through us.
inline constinit std::atomic<bool> was_reached = false;

// Reads the knobs, the first time. Returns is_active.
bool start();
bool has_started();

const Knobs& knobs();

// For look-ups, which may come long before the first GPU call fixes the knobs.
bool hands_out_hooks();

// Shows what was wrong with the knobs, once. A process that allocates nothing is never told.
void announce();

// Announces, and starts what the knobs ask for, the first time. Call under no lock.
void before_allocation();

// From now on the process has GPU state, which a forked child cannot use.
void note_gpu_use();

}  // namespace vramshim::process
