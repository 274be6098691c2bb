// Making room from the pool's own cache.
#include "pool/capture_gate.h"
#include "pool/eviction.h"
#include "pool/reclaimers/reclaimers.h"

namespace vramshim {
namespace {

// During a capture no fence can be polled, so the driver's own free does the waiting.
void choose_victims(Victims& victims, const Attempt& attempt, size_t shortfall,
                    bool may_poll) UNDER_POOL_LOCK {
  Pool& pool = attempt.pool;
  // Free chunks all go, so that one large one can take their place.
  if (pool.plain.cuts_chunks) {
    victims.take_all_idle();
    if (victims.empty() && !may_poll) pool.plain.join_unused_chunks();
  } else {
    // The program waits now in any case, and may make no free before the driver needs memory.
    victims.take_idle(plus_or_max(shortfall, attempt.by_cap ? 0 : pool.policy.headroom));
  }
  if (!victims.empty()) return;
  victims.take_pending(shortfall, [&](const Block& block) {
    return block.state == State::releasable ||
           (!may_poll && block.fence.is_within(*block.block_pool->context));
  });
}

Status make_room_in_cache(Attempt& attempt) UNDER_NO_LOCK {
  Pool& pool = attempt.pool;
  const Ledger& ledger = pool.account.ledger;
  const Request& request = attempt.request;
  const size_t needed = attempt.plan.needed;
  if (attempt.by_cap ? !attempt.could_fit : needed > pool.account.device.total_bytes)
    return out_of_memory;

  PoolLock lock(pool);
  const Horizon horizon = pool.horizon();
  std::optional<Stall> stall;
  for (;;) {
    const bool may_poll = !CaptureGate::capture_is_open();
    collect_thoroughly(pool, lock);
    Backend& backend = pool.backend_for(request);
    if (backend.is_cacheable && request.may_reuse && backend.find(request) != nullptr)
      return success;
    const size_t given_back = pool.given_back - attempt.given_back_before;
    const size_t shortfall = attempt.by_cap ? ledger.shortfall(needed, attempt.yields_to_peers)
                                            : minus_or_zero(attempt.device_shortfall, given_back);
    if (shortfall == 0) return success;

    Victims victims(pool);
    choose_victims(victims, attempt, shortfall, may_poll);
    const bool others_are_busy = pool.evicting > 0 || (attempt.by_cap && ledger.in_flight() > 0);
    const bool waits_for_pending = may_poll && attempt.could_fit;
    Status status = success;
    if (!victims.empty()) {
      status = victims.evict_for_caller(lock);
    } else if (others_are_busy || (waits_for_pending && pool.any_pending(&horizon))) {
      status = await_pending(pool, lock, stall);
      // If they got there first, the next try will say so.
      if (others_are_busy && attempt.by_cap &&
          needed > ledger.most_room(pool.account.totals().used))
        return success;
    } else if (waits_for_pending && pool.any_pending()) {
      return await_pending(pool, lock, stall);
    } else {
      return helped_if(given_back > 0);
    }
    if (status != success) return status;
  }
}

}  // namespace

Status CachedBlocks::operator()(Attempt& attempt) {
  // Not all that is called free can be had, so each refusal doubles what we give back.
  if (!attempt.by_cap)
    attempt.least_shortfall = std::clamp(2 * attempt.least_shortfall, 2 * MiB, 1024 * GiB);
  const bool may_go_on = rounds++ < (attempt.could_fit ? most_rounds : 1);
  const Status status = may_go_on ? make_room_in_cache(attempt) : out_of_memory;
  if (status != success) rounds = 0;
  return status;
}

Status PieceDuringCapture::operator()(Attempt& attempt) const {
  Pool& pool = attempt.pool;
  const Request& request = attempt.request;
  if (!CaptureGate::capture_is_open() || !pool.backend_for(request, true).cuts_chunks)
    return out_of_memory;
  pool.own_cache();  // it cannot be made under the lock
  const PoolLock lock(pool);
  Block* block = pool.plain.find(request);
  if (block != nullptr) attempt.result = pool.plain.serve(*block, request);
  return helped_if(attempt.is_served = block != nullptr);
}

}  // namespace vramshim
