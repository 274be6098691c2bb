// Making room from other processes: the group's members, and the user's others.
#include "pool/reclaimers/reclaimers.h"

namespace vramshim {

Status DeadMembers::operator()(Attempt& attempt) {
  const Ledger& ledger = attempt.pool.account.ledger;
  if (ledger.reap_peers() && ++rounds < most_rounds) return success;
  return helped_if(attempt.by_cap && !std::exchange(has_polled, true) && ledger.poll_peers());
}

// Both step back, unless the peer was stopped just then: then our claim must fit beside its.
Status CollidingPeer::operator()(Attempt& attempt) const {
  constexpr Nanoseconds patience = 200 * millisecond;
  if (!attempt.collided_since) return out_of_memory;
  const Nanoseconds waited = now() - *attempt.collided_since;
  if (waited > patience) {
    attempt.collided_since.reset();
    return std::exchange(attempt.yields_to_peers, true) ? give_up : success;
  }
  sleep_for(waited / 4 + now() % (64 * microsecond));
  return success;
}

Status GroupPeers::operator()(Attempt& attempt) const {
  Pool& pool = attempt.pool;
  const Ledger& ledger = pool.account.ledger;
  const Membership* membership =
      attempt.by_cap ? ledger.tightest_membership() : ledger.membership();
  const size_t needed = attempt.plan.needed;
  if (membership == nullptr || pool.account.device.is_host()) return out_of_memory;
  if (!attempt.first_appeal) attempt.first_appeal = now();
  if (!attempt.reclaim_request || &attempt.reclaim_request->membership() != membership) {
    // Room in the group and room under the user's cap may each be taken while we wait for the
    // other.
    if (now() - *attempt.first_appeal > 5 * second) return out_of_memory;
    attempt.reclaim_request.emplace(*membership);
  }
  ReclaimRequest& appeal = *attempt.reclaim_request;
  if (attempt.by_cap) {
    const auto is_within_own_cap = [&] {
      const PoolLock lock(pool, PoolLock::central);
      return ledger.own_shortfall(needed) == 0;
    };
    return helped_if(attempt.could_fit && is_within_own_cap() && appeal.await_room([&] {
      const PoolLock lock(pool, PoolLock::central);
      return ledger.shortfall_in(*membership, needed, attempt.yields_to_peers);
    }));
  }
  if (appeal.await_departed(std::max<size_t>(attempt.device_lacks, 1))) {
    attempt.least_shortfall = 1;
    return success;
  }
  const size_t missing = std::min(attempt.device_shortfall, needed);
  const size_t claimed_before = membership->peers_claimed();
  const auto given = [&] { return minus_or_zero(claimed_before, membership->peers_claimed()); };
  // They restore the headroom too, as far as their caches go.
  const size_t wanted =
      missing + std::min(pool.policy.headroom, minus_or_zero(membership->peers().cached, missing));
  const auto shortfall = [&] { return minus_or_zero(wanted, given()); };
  const auto least_shortfall = [&] { return minus_or_zero(missing, given()); };
  return helped_if(appeal.await_room(shortfall) ||
                   (wanted > missing && appeal.await_room(least_shortfall)));
}

Status OtherProcesses::operator()(Attempt& attempt) {
  const Pool& pool = attempt.pool;
  const auto ask = pool.policy.ask_other_processes;
  if (attempt.by_cap || pool.account.device.is_host() || ask == nullptr ||
      std::exchange(has_asked, true)) {
    return out_of_memory;
  }
  const Nanoseconds deadline = attempt.first_appeal.value_or(now()) + longest_appeal;
  const auto read_memory = [&] {
    return attempt.request.context->memory().value_or(DeviceMemory{});
  };
  const DeviceMemory memory = read_memory();
  const size_t wanted = std::max(attempt.plan.needed, memory.free + 1);
  // Not all that is called free can be had, but if much more is, memory is not what is lacking.
  if (wanted > minus_or_zero(memory.total, pool.resident()) ||
      memory.free > plus_or_max(attempt.plan.needed, memory.total / 20)) {
    return out_of_memory;
  }
  return helped_if(ask(pool.account.device, deadline,
                       [&] { return minus_or_zero(wanted, read_memory().free); }));
}

}  // namespace vramshim
