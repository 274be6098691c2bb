#include "pool/validate.h"

#include <fmt/core.h>

namespace vramshim {
namespace {

// Remembers the first condition that is false.
struct Checks {
  std::optional<std::string> broken;

  void that(bool holds, const char* what, Address where = 0) {
    if (!holds && !broken) broken = fmt::format("{} (at {:#x})", what, where);
  }
};

void check_block(Checks& check, Pool& pool, Block& block) UNDER_POOL_LOCK {
  const Address at = block.base;
  check.that(pool.records.map_for(block.kind).overlapping(at) == &block, "a block is in the map",
             at);
  check.that(block.size >= block.capacity(), "a block is charged for its capacity", at);
  check.that(
      block.in_bin.is_linked() == (block.state == State::idle || block.state == State::on_stream) ||
          (block.state == State::deferred && block.fence.is_within(*block.block_pool->context)),
      "just the blocks that may be reused are in a bin", at);
  const bool is_free_piece = block.has(piece) && block.cache == &pool.central;
  check.that((block.bin == nullptr) == (block.has(uncached) || is_free_piece),
             "just the blocks that a thread cache can keep have a bin", at);
  check.that(block.bin == nullptr || block.bin == &block.block_pool->unsized ||
                 block.bin == &block.block_pool->idle->open(block.capacity()),
             "a block's bin is that of its capacity", at);
  check.that(block.in_queue.is_linked() ==
                 (block.is_pending() ||
                  (block.state == State::idle && (!is_free_piece || block.is_whole()))),
             "cached blocks are in a queue, but for free pieces that cannot be evicted", at);
  check.that(block.fence.is_empty() || block.is_pending(), "only a pending block has a fence", at);
  check.that(block.has(piece) || block.is_whole(), "only a piece has neighbours", at);
  check.that(block.has(uncached) != block.block_pool->backend->is_cacheable,
             "a block is as its backend says", at);
  check.that(!block.has(uncached) || block.cache == &pool.central,
             "an uncached block is kept centrally", at);
  check.that(block.has(annotated) == block.cache->notes.contains(&block),
             "an annotated block has notes", at);
  if (block.is_cached()) {
    check.that(!block.has(uncached | exported | annotated | has_slack), "a cached block is plain",
               at);
  } else {
    check.that(!is_free_piece && block.requested <= block.extent(),
               "a live block holds its request", at);
  }
}

void check_neighbours(Checks& check, const Block* lower, const Block& upper) {
  const Address at = upper.base;
  const bool continues = lower != nullptr && lower->has(not_last_in_chunk);
  check.that(continues == upper.has(not_first_in_chunk), "a chunk has both its ends", at);
  if (lower == nullptr) return;
  check.that(lower->base + lower->extent() <= at, "blocks do not overlap", at);
  if (!continues) return;
  check.that(lower->base + lower->size == at, "a chunk has no gap", at);
  check.that(static_cast<const Piece*>(lower)->after == &upper &&
                 static_cast<const Piece&>(upper).before == lower,
             "a piece knows its neighbours", at);
  const auto is_free = [](const Block& block) {
    return block.state == State::idle && block.bin == nullptr;
  };
  check.that(!is_free(*lower) || !is_free(upper), "free pieces merge", at);
}

void check_cache(Checks& check, const ThreadCache& cache) UNDER_POOL_LOCK {
  const Usage counted = count_usage(cache);
  const Usage& usage = cache.usage;
  check.that(usage.live == counted.live && usage.used == counted.used, "live bytes add up");
  check.that(usage.idle == counted.idle && usage.held_back == counted.held_back,
             "cached bytes add up");
  check.that(usage.allocations - usage.frees == counted.allocations, "live blocks add up");
  for (size_t kind = 0; kind < usage.kinds.size(); ++kind) {
    check.that(usage.kinds[kind].live == counted.kinds[kind].live, "each kind's bytes add up");
  }
  size_t slack = 0;
  size_t with_notes = 0;
  cache.pool.records.for_each([&](const Block& block) {
    if (block.cache != &cache || !block.counts_as_live()) return;
    if (block.has(has_slack)) slack += block.size - cache.rounding.up(block.requested);
    with_notes += block.has(annotated) ? 1 : 0;
  });
  check.that(cache.slack == slack, "slack adds up");
  check.that(cache.notes.size() == with_notes, "only live blocks have notes");
}

}  // namespace

Usage count_usage(const ThreadCache& cache) {
  Usage usage;
  cache.pool.records.for_each([&](const Block& block) {
    if (block.cache != &cache) return;
    if (block.is_cached())
      (FreeLists::counts_as_idle(block) ? usage.idle : usage.held_back) += block.size;
    if (!block.counts_as_live()) return;
    usage.allocations += 1;
    usage.live += block.requested;
    usage.used += block.size;
    if (block.kind == Kind::device) return;
    KindUsage& by_kind = usage.kinds[static_cast<size_t>(block.kind)];
    by_kind.allocations += 1;
    by_kind.live += block.requested;
  });
  return usage;
}

std::optional<std::string> validate(Pool& pool) {
  const PoolLock lock(pool);
  Checks check;
  size_t charged = 0;
  size_t in_vendor_pool = 0;
  size_t in_chunks = 0;
  size_t in_eviction = 0;
  std::vector<const Block*> by_address;
  pool.records.for_each([&](Block& block) UNDER_POOL_LOCK {
    if (block.state == State::orphaned || block.state == State::buried) return;
    (block.kind == Kind::vendor_pool ? in_vendor_pool : charged) += block.size;
    if (block.has(piece)) in_chunks += block.size;
    if (block.state == State::evicting || block.state == State::lost) in_eviction += block.size;
    if (!block.is_held()) return;
    check_block(check, pool, block);
    if (!is_known_by_handle(block.kind)) by_address.push_back(&block);
  });
  std::ranges::sort(by_address, {}, &Block::base);
  const Block* previous = nullptr;
  for (const Block* block : by_address)
    check_neighbours(check, std::exchange(previous, block), *block);
  check.that(previous == nullptr || !previous->has(not_last_in_chunk), "the last chunk ends");

  size_t live_quotas = 0;
  for (const ThreadCache* cache : pool.caches()) {
    check_cache(check, *cache);
    live_quotas += cache->quotas.live.most;
  }
  check.that(live_quotas <= pool.account.stats.peak_live, "the quotas stay within the peak");

  const Ledger& ledger = pool.account.ledger;
  const Rounding& rounding = pool.policy.rounding;
  check.that(ledger.reserved() - ledger.vendor_reserved() - ledger.overhead() == charged,
             "the ledger charges each block once");
  check.that(ledger.vendor_reserved() >= in_vendor_pool,
             "the vendor's pool is charged for what is live in it");
  check.that(
      charged < plus_or_max(ledger.own_cap(), std::max(rounding.small_step, rounding.large_step)),
      "the cap is passed by less than one rounding step");
  check.that(ledger.peak_reserved() >= ledger.reserved(), "the peak is no less than the present");
  check.that(pool.plain.chunk_bytes == in_chunks, "the chunks' sizes add up");
  check.that(pool.evicting == in_eviction, "the bytes being evicted add up");
  check.that(pool.slack_in_flight <= ledger.in_flight(),
             "slack in flight is part of a reservation");
  return check.broken;
}

}  // namespace vramshim
