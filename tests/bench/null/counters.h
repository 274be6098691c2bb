// What the do-nothing driver has been asked for.
#pragma once

#include <cstdint>

struct NullCounters {
  uint64_t allocations;
  uint64_t held_bytes;  // rounded as a CUDA device is thought to round
  uint64_t peak_bytes;
};

// Weak, so that one program runs on a real driver too.
extern "C" [[gnu::weak]] NullCounters null_driver_counters();
