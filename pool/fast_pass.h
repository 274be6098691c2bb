// The fast path of a call that is passed to the vendor: the central cache's lock before it and
// after, and no call of our own. Whatever this declines goes through the PassThrough or VendorPool
// backend.
#pragma once

#include "base/policy/in_force.h"
#include "pool/attempt.h"
#include "pool/fast_path.h"

namespace vramshim {

// `rounding` is the pool's.
template <Rounding rounding>
class FastPass {
  static constexpr uint8_t stop_passing = capture_is_open | context_is_ending | is_observed;

 public:
  // `kind` is Kind::device or Kind::vendor_pool, and `call` the program's own. The vendor must be
  // one that may be asked again after it has run out of memory, and whose pools outlive contexts.
  template <Kind kind, class Pointer>
  [[gnu::always_inline]] static Status allocate(const CacheRef& ref, size_t bytes, StreamId stream,
                                                Pointer& output, const auto& call) UNDER_NO_LOCK {
    ThreadCache& central = *ref.cache;
    Pool& pool = central.pool;
    const size_t size = kind == Kind::vendor_pool ? bytes : rounding.up(bytes);
    Block* reserved = reserve(pool, kind, bytes, size);
    if (reserved == nullptr) return declined;
    timespec start;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (start.tv_sec >= next_policy_look.load(std::memory_order_relaxed)) [[unlikely]] {
      abandon_allocation(pool, *reserved, size);
      return declined;
    }
    const Status status = call_or_undo(
        call, [&]() __attribute__((always_inline)) { abandon_allocation(pool, *reserved, size); });
    const Nanoseconds spent = now() - to_nanoseconds(start);
    const auto base = std::bit_cast<Address>(output);

    PoolLock lock(pool, PoolLock::central);
    pool.account.stats.driver_nanoseconds += spent;
    Block* block =
        status == success ? as_block(pool.records.map_for(kind).likely_at(base)) : nullptr;
    if (block == nullptr || peek(block->cache) != &central || block->state != State::vacant ||
        block->base != base || block->requested < bytes || block->block_pool != ref.block_pool ||
        (kind == Kind::vendor_pool && pool.vendor_pool.may_have_grown_for(base, bytes)))
        [[unlikely]] {
      return finish_unusual<kind>(ref, lock, *reserved, status, {base, 0, bytes}, size, stream);
    }
    --central.driver_calls;
    pool.records.keep_reservation(*reserved);
    pool.records.reoccupy(*block).size = size;
    if (kind == Kind::vendor_pool) pool.vendor_pool.note_served(bytes);
    commit<kind>(pool, *block, bytes, stream);
    return success;
  }

  template <Kind kind>
  [[gnu::always_inline]] static Status free(Block& block, Address address,
                                            const auto& call) UNDER_NO_LOCK {
    ThreadCache& central = *peek(block.cache);
    Pool& pool = central.pool;
    central.lock();
    if (!is_live_at(central, block, address, kind) || block.traits != uncached ||
        (central.detours & stop_passing) != 0) [[unlikely]] {
      return decline(central);
    }
    block.state = State::freeing;
    ++central.driver_calls;
    central.unlock();
    const Nanoseconds start = now();
    const Status status =
        call_or_undo(call, [&]() __attribute__((always_inline)) { abandon_free(pool, block); });
    const Nanoseconds spent = now() - start;

    const PoolLock lock(pool, PoolLock::central);
    --central.driver_calls;
    pool.account.stats.driver_nanoseconds += spent;
    if (status != success) [[unlikely]] {
      block.state = State::live;
      return status;
    }
    central.take_back(block, kind);
    pool.account.stats.driver_frees += 1;
    if constexpr (kind == Kind::device) {
      pool.uncharge(block.size, kind);
    } else {
      pool.vendor_pool.note_freed(block.stream, block.requested, block.size);
    }
    pool.records.vacate(block);
    return success;
  }

 private:
  // The central cache's lock is the pool's, and a reservation has nothing more to publish.
  [[gnu::always_inline]] static Block* reserve(Pool& pool, Kind kind, size_t bytes,
                                               size_t size) NO_THREAD_SAFETY_ANALYSIS {
    ThreadCache& central = pool.central;
    const CacheLock lock(central);
    // Beside a vendor's pool, any other miss needs a new reading of it.
    if (bytes - 1 >= pool.account.device.total_bytes || (central.detours & stop_passing) != 0 ||
        (kind == Kind::device && pool.account.ledger.vendor_reserved() > 0)) [[unlikely]] {
      return nullptr;
    }
    Block& record = pool.records.reserve_or_reuse();
    if (!pool.account.ledger.reserve(size)) [[unlikely]] {
      pool.records.keep_reservation(record);
      return nullptr;
    }
    ++central.driver_calls;
    return &record;
  }

  // These two are for a call that is not made after all, or whose thread is cancelled in it.
  [[gnu::cold, gnu::noinline]] static void abandon_allocation(Pool& pool, Block& reserved,
                                                              size_t size) {
    const PoolLock lock(pool, PoolLock::central);
    --pool.central.driver_calls;
    pool.account.ledger.cancel(size);
    pool.records.keep_reservation(reserved);
  }
  [[gnu::cold, gnu::noinline]] static void abandon_free(Pool& pool, Block& block) {
    const CacheLock lock(pool.central);
    --pool.central.driver_calls;
    block.state = State::live;
  }

  // The call has failed, or has given an address that it did not give lately.
  template <Kind kind>
  [[gnu::noinline]] static Status finish_unusual(const CacheRef& ref, PoolLock& lock, Block& block,
                                                 Status status, AllocResult made, size_t size,
                                                 StreamId stream) UNDER_POOL_LOCK {
    ThreadCache& central = *ref.cache;
    Pool& pool = central.pool;
    AddressMap& map = pool.records.map_for(kind);
    // A reading waits for a context that is ending, which must then not wait for us. Memory of the
    // vendor's pool outlives it.
    if (kind == Kind::vendor_pool) --central.driver_calls;
    const bool may_have_grown =
        kind == Kind::vendor_pool && pool.vendor_pool.may_have_grown_for(made.base, made.bytes);
    if (status == success &&
        (may_have_grown || map.overlapping(made.base, made.bytes) != nullptr)) {
      const Unlocked meanwhile(lock);
      displace_stale(map, kind, made.base, made.bytes);
      if (may_have_grown) pool.vendor_pool.read_after_growth(*ref.block_pool->context, true);
    }
    if (kind != Kind::vendor_pool) --central.driver_calls;
    if (status != success) {
      pool.account.ledger.cancel(size);
      pool.records.keep_reservation(block);
      return status == out_of_memory ? declined : status;
    }
    describe(block, made.base, made.bytes, size, {.traits = uncached});
    central.adopt(block, *ref.block_pool, nullptr);
    map.insert(block);
    if (kind == Kind::vendor_pool) pool.vendor_pool.note_new(block, true);
    commit<kind>(pool, block, made.bytes, stream);
    return success;
  }

  template <Kind kind>
  [[gnu::always_inline]] static void commit(Pool& pool, Block& block, size_t bytes,
                                            StreamId stream) UNDER_POOL_LOCK {
    Stats& stats = pool.account.stats;
    stats.misses[static_cast<size_t>(kind == Kind::device ? Miss::pool_off : Miss::never_pooled)] +=
        1;
    stats.driver_allocations += 1;
    pool.account.ledger.cancel(block.size);
    if (kind == Kind::device) pool.charge(block.size, kind);
    pool.central.hand_out(block, kind, bytes, stream);
  }
};

}  // namespace vramshim
