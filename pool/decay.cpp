#include "pool/decay.h"

#include "pool/capture_gate.h"
#include "pool/eviction.h"

namespace vramshim {
namespace {

Block* find_old_block(Pool& pool, Nanoseconds freed_before,
                      FunctionRef<bool(Context*)> may_take) UNDER_POOL_LOCK {
  const auto is_old = [&](const Block& block) {
    return static_cast<Nanoseconds>(block.serial) < freed_before;
  };
  for (ThreadCache* cache : pool.block_caches()) {
    for (Block& block : cache->free_lists.oldest_first) {
      if (!is_old(block)) break;
      if (may_take(block.block_pool->context)) return &block;
    }
  }
  for (Block& chunk : pool.plain.free_chunks) {
    if (is_old(chunk) && chunk.base != pool.plain.kept_chunk().base &&
        may_take(chunk.block_pool->context))
      return &chunk;
  }
  return nullptr;
}

// Whether the pieces in the thread caches make up a chunk is known only once they have merged.
bool has_more_than(Pool& pool, size_t keep) UNDER_POOL_LOCK {
  const size_t cached = pool.account.totals().cached;
  return cached > keep &&
         (pool.any_pending() || (pool.plain.chunk_bytes > 0 && cached > pool.central.cached()) ||
          find_old_block(pool, INT64_MAX, &Victims::any_context) != nullptr);
}

// Makes a pending block idle, as the oldest of all. Its fence is known to be done.
void retire(Block& block) UNDER_POOL_LOCK {
  ThreadCache& cache = *block.cache;
  cache.free_lists.remove(block);
  block.fence.clear();
  Block& idle = cache.make_idle(block);
  if (!idle.is_whole()) return;
  idle.serial = 0;
  if (idle.bin == nullptr) return;
  idle.in_queue.unlink();
  cache.free_lists.oldest_first.push_front(idle);
}

// Work that a block waits for was queued before its free. So if the contexts in its fence have
// been idle since, that work is done, and no event need be polled.
bool retire_pending(Pool& pool, const Horizon& horizon) UNDER_NO_LOCK {
  const auto for_each_pending = [&](FunctionRef<void(Block&)> visit) {
    const PoolLock lock(pool);
    for (ThreadCache* cache : pool.caches()) {
      cache->free_lists.for_each_queue([&](BlockQueue& queue) {
        for (auto next = queue.begin(); next != queue.end();) {
          if (Block& block = *next++; horizon.includes(block)) visit(block);
        }
      });
    }
  };
  std::map<Context*, bool> is_idle;
  for_each_pending([&](Block& block) {
    block.fence.for_each_context([&](Context& context) { is_idle.try_emplace(&context); });
  });
  for (auto& [context, idle] : is_idle) idle = context->is_idle();

  bool retired_all = true;
  for_each_pending([&](Block& block) UNDER_POOL_LOCK {
    bool is_done = true;
    block.fence.for_each_context([&](Context& context) { is_done &= is_idle[&context]; });
    if (is_done) retire(block);
    retired_all &= is_done;
  });
  return retired_all;
}

bool give_back_unused(Pool& pool, const Checkpoint& since, FunctionRef<size_t()> keep,
                      FunctionRef<bool()> may_go_on) UNDER_NO_LOCK {
  const bool retired_all = retire_pending(pool, since.horizon);
  std::vector<Context*> busy;
  const auto is_not_busy = [&](Context* context) { return std::ranges::count(busy, context) == 0; };
  while (may_go_on()) {
    Context* context = nullptr;
    Kind kind{};
    {
      const PoolLock lock(pool);
      if (!has_more_than(pool, keep())) return true;
      const Block* next = find_old_block(pool, since.time, is_not_busy);
      if (next == nullptr) return retired_all && busy.empty();
      context = next->block_pool->context;
      kind = next->kind;
    }
    if (!context->can_evict_without_waiting(kind)) {
      busy.push_back(context);
      continue;
    }
    const CaptureGate::Pass pass;
    if (!pass || !may_go_on()) break;
    PoolLock lock(pool);
    Victims victims(pool);
    if (Block* old =
            find_old_block(pool, since.time, [&](Context* own) { return own == context; })) {
      pool.cache_limit.shrink(old->size);
      victims.take(*old);
    }
    if (victims.evict(lock) != success) busy.push_back(context);
  }
  return false;
}

Checkpoint checkpoint_after_all_frees(Pool& pool) UNDER_NO_LOCK {
  Checkpoint everything = checkpoint(pool);
  ++everything.time;
  return everything;
}

// The driver's free may wait for a kernel that waits for the program, so it is made under no lock
// but a use of its context.
bool evict_one_for_group(Pool& pool, bool takes_all, bool& has_pending) UNDER_NO_LOCK {
  const CaptureGate::Pass pass;
  if (!pass) return false;
  pool.collect(true);
  PoolLock lock(pool);
  Victims victims(pool);
  if (!takes_all) victims.take_idle(1);
  Block* oldest =
      victims.empty() ? find_old_block(pool, INT64_MAX, &Victims::any_context) : nullptr;
  if (oldest != nullptr) victims.take(*oldest);
  if (victims.empty() && !pool.plain.free_chunks.empty())
    victims.take(pool.plain.free_chunks.front());
  has_pending = pool.any_pending();
  return !victims.empty() && victims.evict(lock) == success;
}

}  // namespace

size_t bytes_kept_idle(const Pool& pool) {
  const size_t starting = pool.cache_limit.starting_bytes(pool.account.stats.peak_used);
  return plus_or_max(pool.policy.kept_idle.value_or(starting), pool.plain.kept_chunk().size);
}

bool has_surplus(Pool& pool) { return has_more_than(pool, bytes_kept_idle(pool)); }

void stop_decaying_if_done(Pool& pool) {
  const PoolLock lock(pool);
  pool.is_decaying = false;  // letting go of the lock decides anew
}

Checkpoint checkpoint(Pool& pool) {
  const PoolLock lock(pool);  // which sets the thread caches' clocks
  pool.plain.merge_cached();
  return {pool.central.free_lists.clock, pool.horizon()};
}

bool decay(Pool& pool, const Checkpoint& unused_since, FunctionRef<bool()> may_go_on) {
  const auto keep = [&]() UNDER_POOL_LOCK { return bytes_kept_idle(pool); };
  return give_back_unused(pool, unused_since, keep, may_go_on);
}

void decay_at_once(Pool& pool, FunctionRef<bool()> may_go_on) {
  const auto keep = [&]() UNDER_POOL_LOCK { return pool.policy.cache ? bytes_kept_idle(pool) : 0; };
  give_back_unused(pool, checkpoint_after_all_frees(pool), keep, may_go_on);
}

void trim_without_waiting(Pool& pool, size_t keep) {
  give_back_unused(
      pool, checkpoint_after_all_frees(pool), [&] { return keep; }, [] { return true; });
}

size_t reclaim_for_group(Pool& pool, Context* device, size_t bytes) {
  // Less than a peer will wait, so that it can be told why it got nothing.
  const Nanoseconds stop_waiting = now() + 700 * millisecond;
  // A busy program can refill its cache for ever.
  const Nanoseconds stop_evicting = stop_waiting + second;
  const auto given_back = [&] {
    const PoolLock lock(pool, PoolLock::central);
    return pool.given_back;
  };
  const size_t before = given_back();
  bool may_trim_vendor = device != nullptr && pool.account.ledger.vendor_reserved() > 0;
  while (given_back() - before < bytes && now() < stop_evicting) {
    bool has_pending = false;
    if (evict_one_for_group(pool, bytes == unlimited, has_pending)) continue;
    if (pool.release_withheld(std::max<Nanoseconds>(stop_waiting - now(), 0))) {
      may_trim_vendor = device != nullptr && pool.account.ledger.vendor_reserved() > 0;
      continue;
    }
    if (std::exchange(may_trim_vendor, false)) {
      if (const CaptureGate::Pass pass; pass) {
        device->trim_vendor_pools(false);
        pool.vendor_pool.read(*device);
      }
    } else if (has_pending && now() < stop_waiting) {
      sleep_for(millisecond);
    } else {
      break;
    }
  }
  return given_back() - before;
}

}  // namespace vramshim
