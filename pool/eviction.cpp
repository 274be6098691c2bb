#include "pool/eviction.h"

#include "pool/capture_gate.h"

namespace vramshim {
namespace {

// Pending blocks count against the limit. Pieces of chunks do not.
size_t excess(Pool& pool) UNDER_POOL_LOCK {
  const size_t counted =
      pool.plain.cuts_chunks ? pool.central.usage.idle : pool.account.totals().cached;
  return std::max(
      minus_or_zero(counted, pool.cache_limit.bytes(pool.account.stats.peak_used)),
      minus_or_zero(minus_or_zero(pool.policy.headroom, pool.device_free.bytes()), pool.evicting));
}

// The limit shrinks by what it has grown for and is not used.
void take_unused(Pool& pool, Victims& victims, Context& waited_for) UNDER_POOL_LOCK {
  for (ThreadCache* cache : pool.block_caches()) {
    FreeLists& free_lists = cache->free_lists;
    while (!free_lists.oldest_first.empty()) {
      Block& block = free_lists.oldest_first.front();
      if (!pool.cache_limit.is_unused(static_cast<Nanoseconds>(block.serial), free_lists.clock))
        break;
      pool.cache_limit.shrink(block.size);
      if (block.block_pool->context == &waited_for) {
        victims.take(block);
      } else {
        // As if new, or its age would bring every later free here.
        free_lists.remove(block);
        free_lists.add_idle(block);
      }
    }
  }
}

// Those that have idle blocks here, and could take one back without making the caller wait.
std::vector<Context*> idle_contexts_beside(Pool& pool, Context& waited_for,
                                           PoolLock& lock) UNDER_POOL_LOCK {
  std::vector<Context*> contexts;
  for (ThreadCache* cache : pool.block_caches()) {
    const BlockQueue& idle = cache->free_lists.oldest_first;
    Context* context = idle.empty() ? &waited_for : idle.front().block_pool->context;
    if (context != &waited_for && std::ranges::count(contexts, context) == 0)
      contexts.push_back(context);
  }
  if (contexts.empty()) return contexts;
  const Unlocked meanwhile(lock);
  std::erase_if(contexts, [](Context* context) { return !context->is_idle(); });
  return contexts;
}

// Takes what one stream has finished with. False if it has more, from before `horizon`.
bool take_finished(Pool& pool, Victims& victims, StreamScope only,
                   const Horizon& horizon) UNDER_POOL_LOCK {
  bool is_finished = true;
  for (ThreadCache* cache : pool.caches()) {
    StreamCache* stream_cache = cache->find_stream_cache(*only.context, only.stream);
    if (stream_cache == nullptr) continue;
    BlockQueue& queue = stream_cache->in_order_freed;
    while (!queue.empty() && queue.front().fence.is_empty()) {
      Block& block = queue.front();
      cache->free_lists.remove(block);
      if (Block& idle = cache->make_idle(block); idle.is_whole()) victims.take(idle);
    }
    is_finished &= queue.empty() || !horizon.includes(queue.front());
  }
  return is_finished;
}

}  // namespace

Victims::~Victims() NO_THREAD_SAFETY_ANALYSIS {
  while (!taken_.empty()) put_back(taken_.front());
}

void Victims::take(Block& block) {
  INVARIANT(block.is_cached() && block.is_whole());
  block.cache->free_lists.remove(block);
  block.state = State::evicting;
  taken_.push_back(block);
  pool_.evicting += block.size;
}

void Victims::put_back(Block& block) {
  pool_.evicting -= block.size;
  block.in_queue.unlink();
  if (block.state == State::lost) {
    pool_.note_released(block);
    pool_.records.destroy(block);
  } else if (block.fence.is_empty()) {
    block.cache->make_idle(block);
  } else {
    block.cache->free_lists.add_deferred(block);
  }
}

// Each block given back may cost a miss, whatever its size, and the oldest are the least likely to.
// So they go by size times age.
void Victims::take_idle(size_t bytes, FunctionRef<bool(Context*)> may_take) {
  constexpr size_t most_weighed = 4096;
  if (bytes == 0) return;
  std::vector<std::pair<double, Block*>> weighed;
  for (ThreadCache* cache : pool_.block_caches()) {
    const size_t first = weighed.size();
    for (Block& block : cache->free_lists.oldest_first) {
      if (weighed.size() - first == most_weighed) break;
      if (may_take(block.block_pool->context)) weighed.emplace_back(block.size, &block);
    }
    for (size_t i = first; i < weighed.size(); ++i)
      weighed[i].first *= static_cast<double>(weighed.size() - i);
  }
  const auto weight = [](const auto& entry) { return entry.first; };
  std::ranges::make_heap(weighed, {}, weight);
  for (size_t taken = 0; taken < bytes && !weighed.empty(); weighed.pop_back()) {
    std::ranges::pop_heap(weighed, {}, weight);
    taken += weighed.back().second->size;
    take(*weighed.back().second);
  }
}

void Victims::take_all_idle() {
  for (ThreadCache* cache : pool_.block_caches()) {
    while (!cache->free_lists.oldest_first.empty()) take(cache->free_lists.oldest_first.front());
  }
  while (!pool_.plain.free_chunks.empty()) take(pool_.plain.free_chunks.front());
}

void Victims::take_pending(size_t bytes, FunctionRef<bool(const Block&)> may_take) {
  size_t taken = 0;
  for (ThreadCache* cache : pool_.caches()) {
    cache->free_lists.for_each_queue([&](BlockQueue& queue) UNDER_POOL_LOCK {
      for (auto next = queue.begin(); next != queue.end() && taken < bytes;) {
        Block& block = *next++;
        if (!block.is_whole() || !may_take(block)) continue;
        taken += block.size;
        take(block);
      }
    });
  }
}

// A block stays charged until the driver's free returns. One that it will not free stays cached.
Status Victims::evict(PoolLock& lock, FunctionRef<Status(const Block&)> release) {
  Status result = success;
  while (!taken_.empty()) {
    Block& block = taken_.front();
    Status status = success;
    Nanoseconds spent = 0;
    {
      const Unlocked meanwhile(lock);
      const auto use = block.block_pool->context->lock.use();
      const Nanoseconds start = now();
      if (block.state != State::lost) status = release(block);
      spent = now() - start;
    }
    pool_.account.stats.driver_nanoseconds += spent;
    if (status == success) {
      block.state = State::lost;
      freed_ += block.size;
      pool_.cache_limit.note_given_back(block.size, Miss::evicted, pool_.policy.clock());
    } else {
      result = status;
    }
    put_back(block);
  }
  return result;
}

Status Victims::evict(PoolLock& lock) {
  return evict(lock,
               [](const Block& block) { return block.block_pool->backend->release(block, true); });
}

Status Victims::evict_for_caller(PoolLock& lock) {
  const Context* checked = nullptr;
  bool is_busy = false;
  return evict(lock, [&](const Block& block) {
    Context& context = *block.block_pool->context;
    if (std::exchange(checked, &context) != &context)
      is_busy = !context.can_evict_without_waiting(block.kind);
    std::optional<Stall> stall;
    if (is_busy) stall.emplace(pool_.policy.watch_for_stalls);
    return block.block_pool->backend->release(block, !is_busy || !block.fence.is_empty());
  });
}

void collect_thoroughly(Pool& pool, PoolLock& lock) {
  if (!pool.any_pending()) return;
  const Unlocked meanwhile(lock);
  pool.collect(true);
}

// Fences are polled, not waited on: a stream that never finishes must not hide one that does.
Status await_pending(Pool& pool, PoolLock& lock, std::optional<Stall>& stall) {
  Context* stuck = nullptr;
  for (ThreadCache* cache : pool.caches()) {
    cache->free_lists.for_each_queue([&](BlockQueue& queue) {
      queue.front().fence.fill_in();  // throws while host memory is out, or we would never stop
      if (stuck == nullptr) stuck = queue.front().fence.stuck_on();
    });
  }
  const Unlocked meanwhile(lock);
  if (!stall) stall.emplace(pool.policy.watch_for_stalls);
  Status status = success;
  if (stuck != nullptr) {
    if (const CaptureGate::Pass pass; pass) status = stuck->wait();
  }
  sleep_for(100 * microsecond);
  return status;
}

void trim(Pool& pool, Context& waited_for) try {
  const CaptureGate::Pass pass;
  if (!pass) return;
  pool.collect(false);
  PoolLock lock(pool);
  if (std::ranges::all_of(pool.block_caches(),
                          [](ThreadCache* cache) { return cache->usage.idle == 0; }))
    return;
  const auto others =
      excess(pool) > 0 ? idle_contexts_beside(pool, waited_for, lock) : std::vector<Context*>();
  Victims victims(pool);
  take_unused(pool, victims, waited_for);
  victims.take_idle(excess(pool), [&](Context* context) {
    return context == &waited_for || std::ranges::count(others, context) > 0;
  });
  victims.evict(lock);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a later free will trim
}

size_t release(Pool& pool, std::optional<StreamScope> only) {
  while (pool.release_withheld()) {
  }
  PoolLock lock(pool);
  const Horizon horizon = pool.horizon();
  std::optional<Stall> stall;
  for (size_t freed = 0;;) {
    bool may_poll = false;
    {
      const Unlocked meanwhile(lock);
      const CaptureGate::Pass pass;
      may_poll = static_cast<bool>(pass);
      if (may_poll && !only) pool.collect(true);
      if (may_poll && only) {
        for (ThreadCache* cache : pool.caches()) cache->poll_stream(*only->context, only->stream);
      }
    }
    Victims victims(pool);
    bool is_finished = true;
    if (may_poll && only) {
      is_finished = take_finished(pool, victims, *only, horizon);
    } else if (may_poll) {
      victims.take_pending(unlimited,
                           [](const Block& block) { return block.state == State::releasable; });
      is_finished = !pool.any_pending(&horizon);
    }
    if (!only) victims.take_all_idle();
    const Status status = victims.evict_for_caller(lock);
    freed += victims.freed();
    if (status != success || is_finished || await_pending(pool, lock, stall) != success)
      return freed;
  }
}

}  // namespace vramshim
