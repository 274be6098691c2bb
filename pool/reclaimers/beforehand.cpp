// Running the reclaimers before the vendor is asked. The vendor's pools are trimmed only if their
// idle bytes cannot serve the request.
#include "pool/reclaimers/reclaimers.h"

namespace vramshim {

bool make_room_beforehand(Pool& pool, const Request& request, size_t bytes) {
  Context& context = *request.context;
  const Account& account = pool.account;
  const bool is_only_chance = request.make_room == MakeRoom::beforehand_only;
  // Either end of an allocation may begin a step of the vendor's pool.
  const size_t wanted = plus_or_max(bytes, is_only_chance ? 2 * vendor_pool_step : 0);
  const Membership* membership = account.ledger.membership();
  const auto cached_by_peers = [&] {
    return membership == nullptr ? 0 : membership->peers().cached;
  };
  {
    const PoolLock lock(pool, PoolLock::central);
    // Others may have taken memory since the last sample.
    const size_t doubt = is_only_chance ? account.device.total_bytes / 4 : pool.policy.headroom;
    if (!pool.device_free.is_due(pool.policy.clock()) &&
        pool.device_room() >= plus_or_max(wanted, doubt))
      return true;
    if (!is_only_chance && pool.evicting + account.totals().cached + account.stats.withheld == 0 &&
        cached_by_peers() == 0)
      return true;
  }

  AllocResult nothing;
  Attempt attempt{pool, request, nothing};
  size_t room = 0;
  const auto is_short = [&] {
    pool.vendor_pool.read(context);
    const auto memory = context.memory();
    const PoolLock lock(pool);
    if (memory) pool.device_free.sample(memory->free, pool.policy.clock());
    room = pool.device_room();
    attempt.plan.needed = std::min(wanted, account.device.total_bytes);
    attempt.device_shortfall = attempt.device_lacks = minus_or_zero(wanted, room);
    attempt.could_fit = minus_or_zero(bytes, room) <= account.totals().cached;
    attempt.given_back_before = pool.given_back;
    return room < wanted;
  };
  if (!is_short()) return true;
  if (CachedBlocks()(attempt) == success && !is_short()) return true;
  while (room < bytes && pool.release_withheld() && is_short()) {
    if (CachedBlocks()(attempt) == success) is_short();
  }
  if (const size_t cached = cached_by_peers(); cached > 0 && room + cached >= bytes) {
    attempt.device_shortfall = std::min(attempt.device_shortfall, cached);
    if (GroupPeers()(attempt) == success) is_short();
  }
  if (room >= bytes || !is_only_chance) return room >= bytes;
  size_t idle = context.vendor_idle(request.vendor_pool);
  if (room + idle < bytes && pool.vendor_pool.has_idle()) {
    context.trim_vendor_pools(false);
    idle = context.vendor_idle(request.vendor_pool);
    is_short();
  }
  if (room + idle < bytes && OtherProcesses()(attempt) == success) is_short();
  return room + idle >= bytes;
}

void make_room_for_unseen(Pool& pool, Context& context, size_t bytes) {
  const auto never_asked = [](size_t, AllocResult&) { return not_supported; };
  Request request{&context, Kind::vendor_pool, bytes, never_asked};
  request.make_room = MakeRoom::beforehand_only;
  make_room_beforehand(pool, request, plus_or_max(bytes, pool.about_to_ask));
  const PoolLock lock(pool, PoolLock::central);
  pool.device_free.expire();  // we will not see how much the call takes
}

}  // namespace vramshim
