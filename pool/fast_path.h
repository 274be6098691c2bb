// What the fast path's parts share. A hit in the thread's cache (fast_hit.h), a free into the
// block's (fast_free.h) and a call that is passed to the vendor (fast_pass.h) take as few
// instructions as we can manage, in every mode. They are made of the same steps as Pool::allocate
// and free_claimed, which take whatever they decline.
#pragma once

#include "base/on_unwind.h"
#include "pool/lookup.h"

namespace vramshim {

// No vendor has these codes. After either, the pool is as it was, and the slow path takes the call.
constexpr Status declined = -1;
constexpr Status wait_failed = -2;

// Where a thread allocates, in one context. It need not be told of the context's end: the block
// pool is then empty, and every request declined.
struct CacheRef {
  CacheRef() = default;
  // `context` owns the blocks.
  CacheRef(Pool& pool, Backend& backend, Context& context)
      : cache(backend.is_cacheable ? &pool.own_cache() : &pool.central) {
    const CacheLock lock(*cache);
    block_pool = &cache->block_pool(backend, context);
    bins = block_pool->idle.get();
  }

  ThreadCache* cache = nullptr;
  BlockPool* block_pool = nullptr;
  Bins* bins = nullptr;
};

[[gnu::always_inline]] inline bool is_live_at(const ThreadCache& cache, const Block& block,
                                              Address address, Kind kind) UNDER_CACHE_LOCK {
  return peek(block.cache) == &cache && block.base == address && block.state == State::live &&
         block.kind == kind;
}
[[gnu::always_inline]] inline Status decline(ThreadCache& cache) RELEASE(cache_lock) {
  cache.unlock();
  return declined;
}

constexpr uint8_t stop_reuse = capture_is_open | context_is_ending | is_observed | pool_is_off;

// `Api` makes the vendor's calls with no indirection.
//   rounding                        as the pool's
//   wait()                          for the current context
//   record(context, event, stream)  these two create the event if it is null
//   record_all(context, event)      covers the current context, or fails
//   query(event)
//   guarded(no_memory, work)        calls `work`, with whatever the slow path needs around it
template <class Api>
[[gnu::noinline, gnu::cold]] Status renew_quotas(Pool& pool) {
  return Api::guarded(success, [&] { return pool.renew_quotas(), success; });
}
template <class Api>
[[gnu::always_inline]] inline Status unlock_and_check_quotas(ThreadCache& cache,
                                                             bool has_passed_quota)
    RELEASE(cache_lock) {
  if (has_passed_quota) [[unlikely]] {
    cache.unlock();
    return renew_quotas<Api>(cache.pool);
  }
  cache.unlock();
  return success;
}

// Counts a call of the driver's in `calls`. `undo` is for a thread that is cancelled in it.
[[gnu::always_inline]] inline Status call_unlocked(ThreadCache& cache, int& calls, const auto& call,
                                                   const auto& undo) UNDER_CACHE_LOCK {
  ++calls;
  cache.unlock();
  const Status status =
      call_or_undo(call, [&]() __attribute__((always_inline)) NO_THREAD_SAFETY_ANALYSIS {
        const CacheLock lock(cache);
        --calls;
        undo();
      });
  cache.lock();
  --calls;
  return status;
}

}  // namespace vramshim
