// One heap's part of a peak. While each heap stays within its part, the total cannot be at a new
// peak, and nobody need add it up.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace vramshim {

struct PeakQuota {
  size_t most = 0;
  size_t needed = 0;  // the most that the heap has lately been seen to hold

  // Each heap keeps what it has needed, if the peak covers them all: so threads that repeat
  // themselves stop coming back for more. `level` and `quota` pick from an element of `heaps`.
  static void deal(uint64_t peak, const auto& heaps, auto level, auto quota) {
    uint64_t all_needed = 0;
    for (const auto& heap : heaps) {
      PeakQuota& part = quota(heap);
      part.needed = std::max<size_t>(part.needed, level(heap));
      all_needed += part.needed;
    }
    if (all_needed > peak) {
      all_needed = 0;
      for (const auto& heap : heaps) all_needed += quota(heap).needed = level(heap);
    }
    const size_t spare = (peak - all_needed) / heaps.size();
    for (const auto& heap : heaps) quota(heap).most = quota(heap).needed + spare;
  }
};

}  // namespace vramshim
