#include "pool/figures.h"

namespace vramshim {

CacheFigures cache_figures(Pool& pool, std::optional<StreamScope> only) {
  const PoolLock lock(pool);
  pool.plain.merge_cached();
  CacheFigures figures;
  pool.records.for_each([&](const Block& block) {
    if (block.is_cached() && block.state != State::on_stream) figures.unassigned += block.size;
    if (!block.is_held() ||
        (only && (block.block_pool->context != only->context || block.stream != only->stream)))
      return;
    if (!block.is_cached()) {
      figures.used += block.size;
    } else if (!only || block.state == State::on_stream) {
      figures.cached += block.size;
      figures.largest_free = std::max(figures.largest_free, block.size);
    }
  });
  return figures;
}

StreamOrderedFigures stream_ordered_figures(Pool& pool) {
  const PoolLock lock(pool);
  pool.deal_quotas();
  return pool.stream_ordered;
}

size_t free_under_cap(Pool& pool, Context& context, size_t device_free) {
  pool.vendor_pool.read(context);
  const Account& account = pool.account;
  account.ledger.reap_peers();
  account.ledger.poll_peers();
  const PoolLock lock(pool);
  pool.device_free.sample(device_free, pool.policy.clock());
  // What the program is told that its pool has reserved is not free as well.
  pool.deal_quotas();
  const size_t cached = account.totals().cached + account.stats.withheld -
                        (pool.stream_ordered.reserved - pool.stream_ordered.used);
  return std::min({plus_or_max(device_free + cached, account.ledger.cached_by_peers()),
                   account.ledger.reported_room(cached), account.device.total_bytes});
}

std::optional<size_t> settled_resident(Pool& pool) {
  const PoolLock lock(pool);
  const Ledger& ledger = pool.account.ledger;
  if (ledger.in_flight() > 0 || pool.evicting > 0) return std::nullopt;
  size_t bytes = ledger.reserved() - ledger.vendor_reserved() - ledger.overhead();
  if (pool.account.stats.live_bytes(Kind::managed) == 0) return bytes;
  pool.records.for_each([&](const Block& block) {
    if (block.kind == Kind::managed && block.counts_as_live()) bytes -= block.size;
  });
  return bytes;
}

}  // namespace vramshim
