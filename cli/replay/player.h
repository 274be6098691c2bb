// Plays a script through the real pool, on a device that exists only as numbers.
#pragma once

#include "base/function_ref.h"
#include "base/knobs.h"
#include "cli/replay/script.h"

namespace vramshim::replay {

// If it does not fit, the figures are those up to the refusal.
struct Outcome {
  bool fits = true;
  uint64_t driver_calls = 0;  // to allocate and to free
  uint64_t allocations = 0;
  uint64_t hits = 0;
  uint64_t peak_held = 0;
  uint64_t spills = 0;
  uint64_t peak_spilled = 0;

  Outcome& operator+=(const Outcome& other) {
    fits &= other.fits;
    driver_calls += other.driver_calls;
    allocations += other.allocations;
    hits += other.hits;
    peak_held += other.peak_held;
    return *this;
  }
};

// `on_progress` is told the steps played so far, now and then.
Outcome play(const Script& script, const Knobs& knobs, size_t cap,
             FunctionRef<void(size_t steps)> on_progress);

}  // namespace vramshim::replay
