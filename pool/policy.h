// The knobs, as they apply to one pool.
#pragma once

#include "base/knobs.h"
#include "pool/request.h"
#include "pool/sizing.h"
#include "tracker/account.h"

namespace vramshim {

class Pool;

// How long other processes are given to free their idle blocks.
constexpr Nanoseconds longest_appeal = 900 * millisecond;

struct Policy {
  PoolMode mode = PoolMode::blocks;
  Rounding rounding;
  std::optional<size_t> cache;  // empty: follow reuse
  size_t headroom = 0;
  ArenaGrowth arena;
  std::optional<size_t> kept_idle;  // what does not decay. Empty: where the limit starts
  bool keeps_reserve = false;       // nor does the arena's first chunk
  Nanoseconds retry = 0;
  bool spills = false;        // what it cannot serve
  bool holds_spills = false;  // for the pools that do
  bool free_waits = true;
  bool serves_async = false;
  bool is_profiled = false;
  bool fills = false;
  bool measures_overhead = false;
  Nanoseconds (*clock)() = coarse_now;  // by which blocks age; a replay brings the trace's

  // These are called under no lock of the pool, and may be null.
  void (*start_decay)() = nullptr;
  void (*before_miss)() = nullptr;
  void (*watch_for_stalls)() = nullptr;
  bool (*ask_other_processes)(const DeviceIdentity&, Nanoseconds deadline,
                              FunctionRef<size_t()> shortfall) = nullptr;
  bool (*caller_will_ask_again)(const Request&) = nullptr;
  // Has the layer above free the blocks that the program is done with. False if there were none.
  bool (*release_withheld)(Pool&, Nanoseconds patience) = nullptr;
};

inline Policy policy_for(const Knobs& knobs, const DeviceIdentity& device, Rounding rounding) {
  const size_t total = device.total_bytes;
  Policy policy;
  policy.mode = knobs.pool;
  policy.rounding = rounding;
  policy.retry = knobs.retry;
  policy.is_profiled = knobs.is_profiling();
  policy.fills = knobs.fill != Fill::none;
  policy.measures_overhead = knobs.measure_overhead;
  policy.serves_async = knobs.pool_serves_async;
  policy.free_waits = knobs.free_waits || device.is_host();
  if (device.is_host()) {
    if (policy.mode == PoolMode::arena) policy.mode = PoolMode::blocks;
    policy.cache = knobs.host_cache.of(total);
    if (knobs.host_cache_is_auto) policy.kept_idle = 0;
  } else {
    if (knobs.cache) policy.cache = knobs.cache->of(total);
    policy.spills = knobs.spill.has_value();
    policy.headroom = knobs.headroom.of(total);
    policy.arena = {knobs.reserve, knobs.grow};
    policy.keeps_reserve = knobs.reserve && !knobs.decay;
  }
  if (knobs.decay) policy.kept_idle = 0;
  return policy;
}

}  // namespace vramshim
