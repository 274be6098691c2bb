// The counters of one account. Plain numbers only: in a group they lie in the shared file, so that
// they outlive the process, and a change to their layout is a new version of that file.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "base/thread_slot.h"
#include "base/units.h"
#include "tracker/allocation.h"
#include "tracker/counter.h"

namespace vramshim {

// Why an allocation went to the driver.
enum class Miss : uint8_t { new_size, evicted, exported, capture, pool_off, never_pooled };

inline constexpr std::array miss_names{"new_size", "evicted",  "exported",
                                       "capture",  "pool_off", "never_pooled"};

struct KindUsage {
  Counter live;
  Counter allocations;
};

// The counters that a cache hit changes. Each thread cache has its own.
struct alignas(cache_line) Usage {
  Counter live;       // as requested
  Counter used;       // as rounded
  Counter idle;       // cached, and ready for anyone
  Counter held_back;  // cached, but pending or merged into the arena
  Counter allocations;
  Counter frees;
  std::array<KindUsage, kind_names.size()> kinds;  // Kind::device is the remainder, not kept
  // Device allocations that lie in host memory, which none of the above counts. Only the first
  // cache has any, and the account's lock for pieces guards them.
  Counter spilled;
  Counter peak_spilled;
  Counter spills;
};

struct Totals {
  uint64_t live = 0;
  uint64_t used = 0;
  uint64_t idle = 0;
  uint64_t cached = 0;
  uint64_t allocations = 0;
  uint64_t frees = 0;
  uint64_t spilled = 0;
  uint64_t peak_spilled = 0;
  uint64_t spills = 0;

  uint64_t live_allocations() const { return minus_or_zero(allocations, frees); }
};

struct KindTotals {
  uint64_t live = 0;
  uint64_t allocations = 0;
};

// The bytes of allocators inside the program.
struct Suballocated {
  Counter segments;
  Counter pieces;

  uint64_t idle() const { return minus_or_zero(segments, pieces); }
};

struct Stats {
  Counter peak_live;
  Counter peak_used;
  Counter driver_allocations;
  Counter driver_frees;
  Counter driver_nanoseconds;  // in its allocate and free calls
  Counter refusals;
  Counter last_refusal_time;  // by the wall clock
  Counter last_refusal_asked;
  Counter last_refusal_in_use;
  Counter abandoned_bytes;  // still live when their context ended
  Counter abandoned_allocations;
  std::array<Counter, miss_names.size()> misses;
  Counter caches;
  // A member's cap beside its group's, plus 1, or 0. A sum has that of the member refused last.
  Counter own_cap;
  Suballocated pytorch;
  Suballocated other_suballocators;
  Counter withheld;  // of the used bytes, what the program has freed and the checker still holds
  std::array<Usage, thread_slots> usage;

  std::span<const Usage> cache_usage() const {
    return {usage.data(), std::min<size_t>(caches, usage.size())};
  }
  Totals totals() const;
  std::array<KindTotals, kind_names.size()> totals_by_kind() const;
  // Of any kind but Kind::device.
  uint64_t live_bytes(Kind kind) const {
    uint64_t bytes = 0;
    for (const Usage& part : cache_usage()) bytes += part.kinds[static_cast<size_t>(kind)].live;
    return bytes;
  }
  uint64_t cache_hits() const;
  uint64_t suballocated() const { return pytorch.pieces + other_suballocators.pieces; }
  uint64_t suballocator_idle() const { return pytorch.idle() + other_suballocators.idle(); }

  // Adds another process's counts, but not its cache. Several may do so at once.
  void absorb(const Stats& other);
};

}  // namespace vramshim
