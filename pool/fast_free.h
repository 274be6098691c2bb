// The fast path of a free: the block goes back to its cache after a wait, or behind an event.
#pragma once

#include "pool/fast_path.h"

namespace vramshim {

template <class Api>
class FastFree {
  static constexpr uint8_t keep_from_cache = uncached | exported | annotated | profiled;

 public:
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

  // `context` is the stream's. It caches the block before it records the event, and so takes the
  // lock only once. If the event fails, a poll turns it into a mark.
  [[gnu::always_inline]] static Status free_on_stream(Block& block, Address address,
                                                      ContextId context,
                                                      Stream stream) UNDER_NO_LOCK {
    ThreadCache& cache = *peek(block.cache);
    cache.lock();
    if (!is_plain(cache, block, address, Kind::stream_ordered, context) ||
        (cache.detours & stop_reuse) != 0 || cache.is_recording ||
        (block.stream != stream.id && cache.pool.is_decaying)) [[unlikely]] {
      return decline(cache);
    }
    Event* event = block.block_pool->events.lend(*block.block_pool->context);
    if (event == nullptr) return decline(cache);
    const auto note = [&](Recording recording) __attribute__((always_inline)) {
      event->recording.store(recording, std::memory_order_release);
      cache.is_recording.store(recording == Recording::under_way, std::memory_order_release);
    };
    note(Recording::under_way);
    cache.claim(block);
    cache.take_back(block, Kind::stream_ordered);
    LentEvents::attach(event, block.fence);
    block.stream = stream.id;
    cache.free_lists.add_on_stream(block, block.bin->size);
    const bool has_surplus = cache.may_have_surplus();
    cache.unlock();
    const Status status = call_or_undo(
        [&]() __attribute__((always_inline)) {
          return Api::record(*event->context, event->handle, stream.handle);
        },
        [&]() __attribute__((always_inline)) { note(Recording::failed); });
    note(status == success ? Recording::done : Recording::failed);
    return has_surplus ? renew_quotas<Api>(cache.pool) : success;
  }

 private:
  [[gnu::always_inline]] static bool is_plain(const ThreadCache& cache, const Block& block,
                                              Address address, Kind kind,
                                              ContextId context) UNDER_CACHE_LOCK {
    return is_live_at(cache, block, address, kind) && !block.has(keep_from_cache) &&
           block.block_pool->context_id == context;
  }

  [[gnu::noinline, gnu::cold]] static Status trim_after_wait(Pool& pool, Context& context) {
    return Api::guarded(success, [&] { return trim(pool, context), success; });
  }

  [[gnu::noinline]] static Status free_out_of_line(ThreadCache& cache, Block& block)
      RELEASE(cache_lock) {
    return free_behind_fence(cache, block);
  }
  // Lets go of the lock while it records. The block's context cannot end meanwhile. If the event
  // fails, the block is live again, for the slow path to wait or to return the device's error.
  [[gnu::always_inline]] static Status free_behind_fence(ThreadCache& cache, Block& block)
      RELEASE(cache_lock) {
    BlockPool& home = *block.block_pool;
    Event* event = home.events.lend(*home.context);
    if (event == nullptr) return decline(cache);
    const uint64_t serial = cache.claim(block);
    const auto undo = [&]() __attribute__((always_inline)) UNDER_CACHE_LOCK {
      home.events.restore(event);
      ThreadCache::unclaim(block, serial);
    };
    const auto call = [&]() __attribute__((always_inline)) {
      return Api::record_all(*event->context, event->handle);
    };
    if (call_unlocked(cache, cache.driver_calls, call, undo) != success ||
        block.state != State::claimed) [[unlikely]] {
      undo();
      return decline(cache);
    }
    cache.take_back(block, Kind::device);
    LentEvents::attach(event, block.fence);
    cache.free_lists.add_deferred(block);
    block.bin->add_pending(block);
    return unlock_and_check_quotas<Api>(cache, cache.may_have_surplus());
  }
};

}  // namespace vramshim
