// Splitting and merging the arena's pieces.
#include "pool/pool.h"

namespace vramshim {

// Null unless it is here, and not in a thread cache, whose lock we do not hold.
Block* Arena::if_free(Piece* neighbour) {
  const bool is_here = neighbour != nullptr && peek(neighbour->cache) == &pool_.central;
  return is_here && neighbour->is_cached() ? neighbour : nullptr;
}

// Both are in no list. On one stream, the later free's fence covers the earlier one's.
void Arena::join(Block& lower, Block& upper) {
  INVARIANT(lower.base + lower.size == upper.base && upper.has(not_first_in_chunk));
  if (upper.serial > lower.serial) {
    lower.serial = upper.serial;
    lower.fence = std::move(upper.fence);
  }
  lower.size += upper.size;
  if (Piece* after = links(lower).after = links(upper).after) after->before = &links(lower);
  if (!upper.has(not_last_in_chunk)) lower.traits &= ~not_last_in_chunk;
  pool_.records.destroy(upper);
}

// Neighbours merge when anyone who may have the one may have the other. Of two frees that were made
// in different caches, we cannot tell which was later.
Block& Arena::merge_with_neighbours(Block& block) {
  const auto is_alike = [&](const Block* other) {
    return other != nullptr && other->state == block.state &&
           (block.state == State::idle || (other->stream == block.stream &&
                                           Horizon::cache_of(*other) == Horizon::cache_of(block)));
  };
  FreeLists& free_lists = pool_.central.free_lists;
  if (Block* upper = if_free(links(block).after); is_alike(upper)) {
    free_lists.remove(*upper);
    join(block, *upper);
  }
  Block* lower = if_free(links(block).before);
  if (!is_alike(lower)) return block;
  free_lists.remove(*lower);
  join(*lower, block);
  return *lower;
}

Block& Arena::add_free(Block& block, Nanoseconds time) {
  INVARIANT(block.cache == &pool_.central && block.bin == nullptr);
  block.state = State::idle;
  block.serial = time;
  Block& merged = merge_with_neighbours(block);
  merged.block_pool->idle->insert(merged, merged.size);
  if (merged.is_whole()) free_chunks.push_back(merged);
  pool_.central.usage.held_back += merged.size;
  return merged;
}

// The rest keeps the block's place in its queue, and its fence.
void Arena::split(Block& block, size_t size) {
  Block& rest = pool_.records.reserve_copy(block, pool_.central);
  rest.base += size;
  rest.size -= size;
  rest.traits |= not_first_in_chunk;
  rest.state = block.state;
  rest.stream = block.stream;
  BlockPool& free = *block.block_pool;
  pool_.central.adopt(rest, free, nullptr);
  pool_.records.insert(rest);
  links(rest).before = &links(block);
  if (Piece* after = links(rest).after = std::exchange(links(block).after, &links(rest)))
    after->before = &links(rest);
  block.size = size;
  block.traits |= not_last_in_chunk;
  if (rest.state == State::idle) return free.idle->insert(rest, rest.size);
  rest.fence = std::move(block.fence);
  rest.in_queue.swap_nodes(block.in_queue);
  free.find_stream_cache(rest.stream)->bins.insert(rest, rest.size);
}

size_t Arena::merge_cached(ThreadCache& cache, size_t size) {
  size_t of_that_size = 0;
  ThreadCache& central = pool_.central;
  const auto take_all = [&](BlockQueue& queue) UNDER_POOL_LOCK {
    while (!queue.empty()) {
      Block& block = queue.front();
      of_that_size += block.size == size ? 1 : 0;
      const bool is_in_order = block.is_behind_context_event();
      cache.free_lists.remove(block);
      central.adopt(block, *block.block_pool->in_central, nullptr);
      if (block.state == State::idle) {
        add_free(block, static_cast<Nanoseconds>(block.serial));
      } else if (block.state == State::on_stream) {
        Block& merged = merge_with_neighbours(block);
        central.free_lists.add_on_stream(merged, merged.size);
      } else {
        central.free_lists.add_deferred(block);
        if (is_in_order) block.block_pool->unsized.add_pending(block);
      }
    }
  };
  take_all(cache.free_lists.oldest_first);
  cache.free_lists.for_each_queue(take_all);
  has_pending_.store(central.free_lists.has_pending(), std::memory_order_relaxed);
  return of_that_size;
}

void Arena::merge_cached() {
  if (chunk_bytes == 0) return;
  for (ThreadCache* cache : pool_.caches().subspan(1)) merge_cached(*cache);
}

void Arena::join_unused_chunks() {
  FreeLists& free_lists = pool_.central.free_lists;
  pool_.records.for_each([&](Block& first) UNDER_POOL_LOCK {
    if (!first.has(not_last_in_chunk) || first.has(not_first_in_chunk) || !first.is_cached())
      return;
    Context& context = *first.block_pool->context;
    const Block* last = &first;
    while (last != nullptr && last->fence.is_within(context) && last->has(not_last_in_chunk)) {
      last = if_free(links(*last).after);
    }
    if (last == nullptr || !last->fence.is_within(context)) return;
    Fence fence;
    fence.add_mark(context);
    free_lists.remove(first);
    while (Block* next = if_free(links(first).after)) {
      free_lists.remove(*next);
      join(first, *next);
    }
    first.fence = std::move(fence);
    first.serial = 0;
    free_lists.add_deferred(first);
  });
}

}  // namespace vramshim
