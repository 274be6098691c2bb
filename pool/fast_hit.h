// The fast path of an allocation: an exact size, then the best fit, then the backend's refill.
#pragma once

#include "pool/fast_path.h"

namespace vramshim {

template <class Api>
class FastHit {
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
    take(cache, *ref.block_pool, block, kind == Kind::stream_ordered && bins != ref.bins);
    output = std::bit_cast<Pointer>(block.base);
    return unlock_and_check_quotas<Api>(cache, cache.hand_out(block, kind, bytes, stream));
  }

 private:
  // The small sizes round alike in every mode. It may wrap round to 0, which no block has.
  [[gnu::always_inline]] static size_t capacity_for(const ThreadCache& cache, size_t bytes) {
    constexpr Rounding rounding = Api::rounding.of_requests();
    const size_t last = bytes - 1;
    return (last | (last < rounding.small_limit ? rounding.small_step - 1 : cache.large_mask)) + 1;
  }

  [[gnu::always_inline]] static void take(ThreadCache& cache, BlockPool& home, Block& block,
                                          bool is_pending) UNDER_CACHE_LOCK {
    FreeLists::unlink_reusable(block);
    (is_pending ? cache.usage.held_back : cache.usage.idle) -= block.size;
    if (is_pending) home.events.clear(block.fence);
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
    take(cache, home, block, true);
    output = std::bit_cast<Pointer>(block.base);
    return unlock_and_check_quotas<Api>(cache, cache.hand_out(block, kind, bytes, stream));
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
    take(cache, home, *block, block->is_pending());
    cache.note_slack(*block, rounded);
    output = std::bit_cast<Pointer>(block->base);
    return unlock_and_check_quotas<Api>(cache, cache.hand_out(*block, kind, bytes, stream));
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
      take(cache, home, block, true);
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
};

}  // namespace vramshim
