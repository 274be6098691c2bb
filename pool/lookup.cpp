#include "pool/lookup.h"

namespace vramshim {
namespace {

BlockInfo info_of(Block& block, Address address) {
  return {.cache = block.cache,
          .block = &block,
          .context = block.block_pool->context,
          .base = block.base,
          .requested = block.requested,
          .size = block.size,
          .serial = block.serial,
          .stream = block.stream,
          .stack = block.has(profiled) ? StackId{block.stack} : no_stack,
          .kind = block.kind,
          .traits = block.traits,
          .is_live = block.state == State::live && address - block.base < block.requested};
}

bool overlaps(const Block& block, Address base, size_t bytes) {
  return block.base < base + bytes && base < block.base + block.extent();
}

// A hint that proves wrong has been changed meanwhile, so the map is asked again.
[[gnu::always_inline]] inline BlockInfo visit_block_at(AddressMap& map, Address address,
                                                       const auto& visit) {
  Block* block = as_block(map.likely_at(address));
  if (block == nullptr || peek(block->base) != address) block = as_block(map.overlapping(address));
  for (; block != nullptr; block = as_block(map.overlapping(address))) {
    ThreadCache& cache = *peek(block->cache);
    const CacheLock lock(cache);
    if (peek(block->cache) != &cache || block->state == State::unused ||
        is_known_by_handle(block->kind) || !overlaps(*block, address, 1)) {
      continue;
    }
    return block->is_held() ? visit(*block) : BlockInfo{};
  }
  return {};
}

// Handles do not overlap: only an equal one is the same.
Block* with_handle(AddressMap& map, Address handle) {
  Block* block = as_block(map.overlapping(handle));
  return block != nullptr && peek(block->base) == handle ? block : nullptr;
}

// For memory that the driver has already taken back.
void drop_record(Pool& pool, Block& block) UNDER_POOL_LOCK {
  if (block.is_cached()) {
    block.cache->free_lists.remove(block);
  } else {
    pool.account.stats.abandoned_bytes += block.requested;
    pool.account.stats.abandoned_allocations += 1;
    block.cache->take_back(block, block.kind, Ending::abandoned);
  }
  pool.note_released(block);
  if (block.state != State::claimed) return pool.records.destroy(block);
  pool.records.map_for(block.kind).erase(block);
  block.state = State::orphaned;
}

}  // namespace

BlockInfo look_up(AddressMap& map, Address address, uint8_t traits) {
  return visit_block_at(map, address, [&](Block& block) {
    const BlockInfo found = info_of(block, address);
    // A piece can never go back to the driver, so it cannot count as exported.
    if (found.is_live) block.traits |= block.has(piece) ? traits & ~exported : traits;
    return found;
  });
}

void reattribute(AddressMap& map, Address address, StackId stack) {
  visit_block_at(map, address, [&](Block& block) NO_THREAD_SAFETY_ANALYSIS {
    if (block.state == State::live && !(block.has(profiled) && block.stack == stack)) {
      if (block.has(profiled)) block.cache->end_profile(block, Ending::freed);
      block.cache->begin_profile(block, stack);
    }
    return BlockInfo{};
  });
}

BlockInfo claim(AddressMap& map, Address address, bool interior_frees) {
  return visit_block_at(map, address, [&](Block& block) NO_THREAD_SAFETY_ANALYSIS {
    BlockInfo found = info_of(block, address);
    found.is_live &= interior_frees || address == block.base;
    if (found.is_live) block.cache->claim(block);
    return found;
  });
}

// The central cache's lock keeps these maps still.
BlockInfo claim_handle(Pool& pool, Kind kind, Address handle) {
  const CacheLock lock(pool.central);
  Block* block = with_handle(pool.records.map_for(kind), handle);
  if (block == nullptr || block->state != State::live) return {};
  const BlockInfo found = info_of(*block, handle);
  pool.central.claim(*block);
  return found;
}

void annotate(const BlockInfo& live, FunctionRef<void(Notes&)> change) {
  const CacheLock lock(*live.cache);
  Block& block = *live.block;
  if (peek(block.cache) != live.cache || block.state != State::live || block.serial != live.serial)
    return;
  Notes& notes = live.cache->notes[&block];
  block.traits |= annotated;
  change(notes);
}

void add_stream_use(const BlockInfo& live, Context& context, Stream stream) {
  std::list<StreamUse> added;
  const StreamUse& use = added.emplace_back(context, stream);
  annotate(live, [&](Notes& notes) {
    const auto covers_it = [&](const StreamUse& known) { return known.covers(use); };
    if (std::ranges::none_of(notes.uses, covers_it)) notes.uses.splice(notes.uses.end(), added);
  });
}

void displace_stale(AddressMap& map, Kind kind, Address base, size_t bytes) {
  const auto find = [&] {
    return is_known_by_handle(kind) ? with_handle(map, base)
                                    : as_block(map.overlapping(base, bytes));
  };
  while (Block* stale = find()) {
    ThreadCache& cache = *peek(stale->cache);
    {
      const CacheLock lock(cache);
      if (peek(stale->cache) != &cache || find() != stale) continue;
      if (!stale->is_held()) {
        map.erase(*stale);
        continue;
      }
    }
    const PoolLock lock(cache.pool);
    if (find() == stale && stale->is_held()) drop_record(cache.pool, *stale);
  }
}

void forget_stream(Pool& pool, StreamScope stream) {
  const PoolLock lock(pool);
  for (ThreadCache* cache : pool.caches()) {
    StreamCache* stream_cache = cache->find_stream_cache(*stream.context, stream.stream);
    if (stream_cache == nullptr) continue;
    cache->free_lists.close(*stream_cache);
    cache->find_plain_pool(*stream.context)->forget_stream(stream.stream);
  }
}

void return_lent_events(Pool& pool, Context& context) {
  const PoolLock lock(pool);
  for (ThreadCache* cache : pool.caches()) {
    if (BlockPool* plain = cache->find_plain_pool(context)) plain->events.return_to_context();
  }
}

void forget_context(Pool& pool, Context& context) {
  PoolLock lock(pool);
  pool.records.for_each([&](Block& block) UNDER_POOL_LOCK {
    if (block.state == State::buried) return pool.records.destroy(block);
    if (block.block_pool->context != &context) return;
    if (block.state == State::evicting) block.state = State::lost;
    if (block.is_held()) drop_record(pool, block);
  });
  pool.plain.note_context_ended();
  for (ThreadCache* cache : pool.caches()) {
    if (BlockPool* plain = cache->find_plain_pool(context)) plain->forget_streams();
  }
  const Unlocked meanwhile(lock);
  return_lent_events(pool, context);
}

}  // namespace vramshim
