// A hit in the thread's cache, and a free into the block's, in every mode and in as few
// instructions as we can. They are made of the same steps as Pool::allocate and free_claimed, which
// take whatever these decline. Calls that are passed to the vendor are in fast_pass.h.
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

// `Api` makes the vendor's calls with no indirection.
//   rounding                        as the pool's
//   wait()                          for the current context
//   record(context, event, stream)  these two create the event if it is null
//   record_all(context, event)      covers the current context, or fails
//   query(event)
//   guarded(no_memory, work)        calls `work`, with whatever the slow path needs around it
template <class Api>
class FastPath {
  static constexpr uint8_t stop_reuse =
      capture_is_open | context_is_ending | is_observed | pool_is_off;
  static constexpr uint8_t keep_from_cache = uncached | exported | annotated | profiled;

 public:
  // `kind` is Kind::device or Kind::stream_ordered. Either value of `frees_wait` is safe in any
  // mode: true favours idle blocks, and false pending ones.
  template <Kind kind, bool frees_wait = true, class Pointer>
  [[gnu::always_inline]] static Status allocate(const CacheRef& ref, size_t bytes, StreamId stream,
                                                Pointer& output) UNDER_NO_LOCK {
    ThreadCache& cache = *ref.cache;
    const size_t capacity = capacity_for(cache, bytes);
    Bins* bins = ref.bins;
    cache.lock();
    if constexpr (kind == Kind::stream_ordered) {
      if (StreamCache* own = ref.block_pool->find_stream_cache(stream)) bins = &own->bins;
    }
    Bin& exact = *bins->recent(capacity);
    if (exact.size != capacity || (cache.detours & stop_reuse) != 0) [[unlikely]] {
      return search<kind>(ref, bytes, stream, output);
    }
    if (!frees_wait && !has_none(exact.pending)) [[likely]] {
      return reuse_pending<kind>(ref, exact, bytes, stream, output);
    }
    if (has_none(exact.blocks)) [[unlikely]] {
      return search<kind>(ref, bytes, stream, output);
    }
    Block& block = exact.blocks.front();
    FreeLists::unlink_reusable(block);
    if (kind == Kind::stream_ordered && bins != ref.bins) {
      cache.usage.held_back -= block.size;
      ref.block_pool->events.clear(block.fence);
    } else {
      cache.usage.idle -= block.size;
    }
    output = std::bit_cast<Pointer>(block.base);
    return unlock_and_check_quotas(cache, cache.hand_out(block, kind, bytes, stream));
  }

  // A plain free. `block` is the address map's hint, and `context` the current one.
  template <bool frees_wait = true>
  [[gnu::always_inline]] static Status free(Block& block, Address address,
                                            ContextId context) UNDER_NO_LOCK {
    ThreadCache& cache = *peek(block.cache);
    cache.lock();
    if (!is_plain(cache, block, address, Kind::device, context)) [[unlikely]] {
      return decline(cache);
    }
    if (!frees_wait && cache.detours == frees_do_not_wait) [[likely]] {
      return free_behind_fence(cache, block);
    }
    if (cache.detours != 0 || cache.usage.held_back != 0) [[unlikely]] {
      return cache.detours == frees_do_not_wait ? free_out_of_line(cache, block) : decline(cache);
    }
    block.state = State::claimed;
    const Status status = call_unlocked(
        cache, cache.waits, [] { return Api::wait(); },
        [&]() UNDER_CACHE_LOCK { ThreadCache::unclaim(block, block.serial); });
    if (status != success || block.state != State::claimed) [[unlikely]] {
      ThreadCache::unclaim(block, block.serial);
      cache.unlock();
      return status == success ? success : wait_failed;
    }
    if (!cache.cache_idle(block, Kind::device)) [[likely]] {
      cache.unlock();
      return success;
    }
    Context* waited_for = block.block_pool->context;
    cache.unlock();
    return trim_after_wait(cache.pool, *waited_for);
  }

  // `context` is the stream's.
  [[gnu::always_inline]] static Status free_on_stream(Block& block, Address address,
                                                      ContextId context,
                                                      Stream stream) UNDER_NO_LOCK {
    ThreadCache& cache = *peek(block.cache);
    cache.lock();
    if (!is_plain(cache, block, address, Kind::stream_ordered, context) ||
        (cache.detours & stop_reuse) != 0 || (block.stream != stream.id && cache.pool.is_decaying))
        [[unlikely]] {
      return decline(cache);
    }
    const auto record = [&](Context& owner, void*& event) __attribute__((always_inline)) {
      return Api::record(owner, event, stream.handle);
    };
    if (!fence_and_take_back(cache, block, Kind::stream_ordered, record)) return decline(cache);
    block.stream = stream.id;
    cache.free_lists.add_on_stream(block, block.bin->size);
    return unlock_and_check_quotas(cache, cache.may_have_surplus());
  }

 private:
  // The small sizes round alike in every mode. It may wrap round to 0, which no block has.
  [[gnu::always_inline]] static size_t capacity_for(const ThreadCache& cache, size_t bytes) {
    constexpr Rounding rounding = Api::rounding.of_requests();
    const size_t last = bytes - 1;
    return (last | (last < rounding.small_limit ? rounding.small_step - 1 : cache.large_mask)) + 1;
  }

  [[gnu::always_inline]] static bool is_plain(const ThreadCache& cache, const Block& block,
                                              Address address, Kind kind,
                                              ContextId context) UNDER_CACHE_LOCK {
    return is_live_at(cache, block, address, kind) && !block.has(keep_from_cache) &&
           block.block_pool->context_id == context;
  }

  [[gnu::always_inline]] static Status unlock_and_check_quotas(ThreadCache& cache,
                                                               bool has_passed_quota)
      RELEASE(cache_lock) {
    if (has_passed_quota) [[unlikely]] {
      cache.unlock();
      return renew_quotas(cache.pool);
    }
    cache.unlock();
    return success;
  }
  [[gnu::noinline, gnu::cold]] static Status renew_quotas(Pool& pool) {
    return Api::guarded(success, [&] { return pool.renew_quotas(), success; });
  }
  [[gnu::noinline, gnu::cold]] static Status trim_after_wait(Pool& pool, Context& context) {
    return Api::guarded(success, [&] { return trim(pool, context), success; });
  }

  // Counts a call of the driver's in `calls`. `undo` is for a thread that is cancelled in it.
  [[gnu::always_inline]] static Status call_unlocked(ThreadCache& cache, int& calls,
                                                     const auto& call,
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

  [[gnu::always_inline]] static void take_pending(ThreadCache& cache, BlockPool& home,
                                                  Block& block) UNDER_CACHE_LOCK {
    FreeLists::unlink_reusable(block);
    cache.usage.held_back -= block.size;
    home.events.clear(block.fence);
  }

  // The last block freed comes first, even if that takes a query. Else a light loop would go round
  // all the blocks of an earlier burst, and none would ever decay.
  template <Kind kind, class Pointer>
  [[gnu::always_inline]] static Status reuse_pending(const CacheRef& ref, Bin& exact, size_t bytes,
                                                     StreamId stream, Pointer& output)
      RELEASE(cache_lock) {
    ThreadCache& cache = *ref.cache;
    BlockPool& home = *ref.block_pool;
    if (!home.is_done(exact.pending.front())) {
      const size_t capacity = exact.size;
      query_newest(cache, home);
      if (exact.size != capacity || has_none(exact.pending) || !home.is_done(exact.pending.front()))
          [[unlikely]] {
        return refill<kind, false>(ref, bytes, stream, output);
      }
    }
    Block& block = exact.pending.front();
    take_pending(cache, home, block);
    output = std::bit_cast<Pointer>(block.base);
    return unlock_and_check_quotas(cache, cache.hand_out(block, kind, bytes, stream));
  }

  // For the best fit, in the same order.
  template <Kind kind, bool may_query = true, class Pointer>
  [[gnu::noinline]] static Status search(const CacheRef& ref, size_t bytes, StreamId stream,
                                         Pointer& output) RELEASE(cache_lock) {
    ThreadCache& cache = *ref.cache;
    if (bytes == 0 || (cache.detours & stop_reuse) != 0) return decline(cache);
    BlockPool& home = *ref.block_pool;
    const size_t rounded = cache.rounding.up(bytes);
    const size_t most = largest_fit(rounded, cache.spare_slack());
    const auto best_in = [&](Bins& bins) __attribute__((always_inline)) -> Block* {
      Bin* bin = bins.smallest_from(bytes, [](const Bin&) { return true; });
      if (bin == nullptr) return nullptr;
      bins.recent(bin->size) = bin;
      Block& first = has_none(bin->pending) ? bin->blocks.front() : bin->pending.front();
      return first.size <= most ? &first : nullptr;
    };
    Block* block = nullptr;
    if constexpr (kind == Kind::stream_ordered) {
      if (StreamCache* own = home.find_stream_cache(stream)) block = best_in(own->bins);
    }
    if (block == nullptr) block = best_in(*ref.bins);
    if (block == nullptr) return refill<kind, may_query>(ref, bytes, stream, output);
    if (block->state == State::deferred && !home.is_done(*block)) {
      if (!may_query) return refill<kind, false>(ref, bytes, stream, output);
      query_newest(cache, home);
      return search<kind, false>(ref, bytes, stream, output);
    }
    FreeLists::unlink_reusable(*block);
    (block->state == State::idle ? cache.usage.idle : cache.usage.held_back) -= block->size;
    home.events.clear(block->fence);
    cache.note_slack(*block, rounded);
    output = std::bit_cast<Pointer>(block->base);
    return unlock_and_check_quotas(cache, cache.hand_out(*block, kind, bytes, stream));
  }

  // The backend polls the pending blocks one by one, so those known to be done go idle first.
  template <Kind kind, bool may_query, class Pointer>
  [[gnu::noinline]] static Status refill(const CacheRef& ref, size_t bytes, StreamId stream,
                                         Pointer& output) RELEASE(cache_lock) {
    ThreadCache& cache = *ref.cache;
    BlockPool& home = *ref.block_pool;
    BlockQueue& deferred = cache.free_lists.deferred;
    if (may_query && !has_none(deferred) && !home.is_done(deferred.back()))
      query_newest(cache, home);
    while (!has_none(deferred) && deferred.front().is_behind_context_event() &&
           deferred.front().block_pool == &home && home.is_done(deferred.front())) {
      Block& block = deferred.front();
      take_pending(cache, home, block);
      cache.free_lists.add_idle(block);
    }
    if ((cache.detours & stop_reuse) != 0) return decline(cache);
    home.keeps_up = true;  // unless the poll, which may not get as far as our blocks, says not
    cache.unlock();
    return Api::guarded(declined, [&] {
      const auto never_asked = [](size_t, AllocResult&) { return not_supported; };
      const Request request{ref.block_pool->context, kind, bytes, never_asked, {}, stream};
      AllocResult result;
      if (!ref.block_pool->backend->refill(*ref.cache, request, result)) return declined;
      output = std::bit_cast<Pointer>(result.base);
      return success;
    });
  }

  // Asks whether the last free is done, which would answer for all. It lets go of the lock
  // meanwhile.
  [[gnu::always_inline]] static void query_newest(ThreadCache& cache,
                                                  BlockPool& home) UNDER_CACHE_LOCK {
    const Block& newest = cache.free_lists.deferred.back();
    if (!home.keeps_up || !newest.is_behind_context_event() ||
        !home.events.is_lender_of(newest.fence))
      return;
    const Event& event = *newest.fence.first();
    void* handle = event.handle;
    const uint32_t uses = event.uses;
    const uint64_t serial = newest.serial;
    const auto call = [&]() __attribute__((always_inline)) { return Api::query(handle); };
    if (call_unlocked(cache, cache.driver_calls, call, [] {}) != success) {
      home.keeps_up = false;
    } else if (peek(event.uses) == uses) {
      home.done_through = serial;
    }
  }

  [[gnu::noinline]] static Status free_out_of_line(ThreadCache& cache, Block& block)
      RELEASE(cache_lock) {
    return free_behind_fence(cache, block);
  }
  [[gnu::always_inline]] static Status free_behind_fence(ThreadCache& cache, Block& block)
      RELEASE(cache_lock) {
    const auto record = [](Context& owner, void*& event) __attribute__((always_inline)) {
      return Api::record_all(owner, event);
    };
    if (!fence_and_take_back(cache, block, Kind::device, record)) return decline(cache);
    cache.free_lists.add_deferred(block);
    block.bin->add_pending(block);
    return unlock_and_check_quotas(cache, cache.may_have_surplus());
  }

  // Lets go of the lock while it records. The block's context cannot end meanwhile.
  [[gnu::always_inline]] static bool fence_and_take_back(ThreadCache& cache, Block& block,
                                                         Kind kind,
                                                         const auto& record) UNDER_CACHE_LOCK {
    BlockPool& home = *block.block_pool;
    Event* event = home.events.lend(*home.context);
    if (event == nullptr) return false;
    const uint64_t serial = cache.claim(block);
    const auto undo = [&]() __attribute__((always_inline)) UNDER_CACHE_LOCK {
      home.events.restore(event);
      ThreadCache::unclaim(block, serial);
    };
    const auto call = [&]() __attribute__((always_inline)) {
      return record(*event->context, event->handle);
    };
    if (call_unlocked(cache, cache.driver_calls, call, undo) != success ||
        block.state != State::claimed) [[unlikely]] {
      undo();
      return false;
    }
    cache.take_back(block, kind);
    LentEvents::attach(event, block.fence);
    return true;
  }
};

}  // namespace vramshim
