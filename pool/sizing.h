// How much to ask of the driver on a miss, where that is more than the program asked for.
#pragma once

#include <optional>

#include "pool/request.h"

namespace vramshim {

constexpr Rounding cuda_rounding{.small_step = 512, .small_limit = MiB, .large_step = 2 * MiB};
// ROCr takes blocks of 2 MiB. No two allocations of more than 1 MiB share one.
constexpr Rounding hip_rounding{.small_step = 4 * KiB,
                                .small_limit = MiB,
                                .large_step = 2 * MiB,
                                .asks_for_large_steps = false};

// CUDA's own pools grow by this much at a time, and so do ROCm 7's.
constexpr size_t vendor_pool_step = 32 * MiB;

struct Padded {
  size_t size = 0;
  uint8_t growth = 0;
};

// A request at most a quarter above a cached block is taken for a buffer that grows.
constexpr size_t least_outgrown_by(size_t bytes) { return bytes - bytes / 5; }

// Such a buffer gets a quarter extra; if it outgrows that, a half; then as much again.
inline Padded pad_growing_request(size_t bytes, uint8_t growth_below, size_t spare_slack,
                                  const Rounding& rounding) {
  const size_t rounded = rounding.up(bytes);
  const auto growth = static_cast<uint8_t>(std::min(growth_below + 1, 3));
  const size_t wanted = rounding.up(bytes + (bytes >> (3 - growth)));
  const size_t most = rounding.down(rounded + std::min(rounded, spare_slack));
  return {std::max(rounded, std::min(wanted, most)), growth};
}

struct ArenaGrowth {
  std::optional<Amount> reserve;
  std::optional<Amount> grow;

  // A reserve given as a size is all or nothing.
  size_t required(bool first) const { return first && reserve ? reserve->bytes : 0; }

  // `available` is the free memory under the cap, less headroom. One live piece pins its chunk, so
  // the arena's `unused` bytes are lost to all that it cannot serve. With the new chunk's they are
  // at most an eighth of what the request leaves. A size that the user chose may take a half, and a
  // share is as given.
  size_t wanted(bool first, size_t arena_size, size_t unused, size_t needed,
                size_t available) const {
    if (required(first) > 0) return required(first);
    const auto& chosen = first && reserve ? reserve : grow;
    if (chosen && chosen->is_share()) return std::min(chosen->of(available), available);
    const size_t left = minus_or_zero(available, needed);
    if (chosen && minus_or_zero(chosen->bytes, needed) <= left / 2) return chosen->bytes;
    const size_t geometric = std::clamp(arena_size / 2, 32 * MiB, 2 * GiB);
    const size_t most =
        std::min(chosen ? chosen->bytes : geometric, needed + minus_or_zero(left / 8, unused));
    // Equal buffers, such as a model's layers, would leave the remainder unused in every chunk.
    return most - most % needed;
  }
};

}  // namespace vramshim
