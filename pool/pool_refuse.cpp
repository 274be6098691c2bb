// When this process can make no more room: appealing to its group, and refusing.
#include "base/log.h"
#include "pool/pool_internals.h"
#include "tracker/refusal.h"

namespace vramshim {

// True if another try is worth making.
bool Pool::await_peers(Attempt& attempt) {
  const Membership* membership = account.ledger.membership();
  if (membership == nullptr || account.device.is_host()) return false;
  if (!attempt.plea) attempt.plea.emplace(*membership);
  if (attempt.by_cap) {
    const auto is_within_own_cap = [&] {
      const Exclusive lock(*this);
      return account.ledger.own_shortfall(attempt.needed) == 0;
    };
    return attempt.could_fit && is_within_own_cap() && attempt.plea->await_room([&] {
      const Exclusive lock(*this);
      return account.ledger.shortfall(attempt.needed);
    });
  }
  if (attempt.plea->await_departed(std::max<size_t>(attempt.device_lacks, 1))) {
    attempt.least_shortfall = 1;
    return true;
  }
  const size_t missing = std::min(attempt.device_shortfall, attempt.needed);
  const size_t claimed_before = membership->peers_claimed();
  return attempt.plea->await_room([&] {
    return minus_or_zero(missing, minus_or_zero(claimed_before, membership->peers_claimed()));
  });
}

void Pool::note_refused_call(Context& context, StackId stack) {
  const auto nothing = [](size_t, Grant&) { return out_of_memory; };
  Attempt attempt{{.context = &context, .obtain = nothing, .stack = stack}};
  attempt.could_fit = false;
  refuse(attempt);
}

void Pool::refuse(const Attempt& attempt) {
  const Request& request = attempt.request;
  std::optional<DeviceMemory> memory;
  if (!account.device.is_host() && (is_first_refusal() || policy.is_profiled)) {
    const std::shared_lock lifetimes(context_lifetimes());
    memory = request.context->memory();
  }
  Refusal refusal{
      &account, request.kind, request.bytes, request.stream, request.stack, attempt.by_cap, {}, {}};
  if (attempt.plea) refusal.cause = attempt.plea->holdouts();
  {
    const Exclusive lock(*this);
    Tally& tally = account.tally;
    tally.refusals += 1;
    tally.last_refusal_time.set(now(CLOCK_REALTIME));
    tally.last_refusal_asked.set(request.bytes);
    tally.last_refusal_in_use.set(account.in_use());
    account.last_refusal_stack = request.stack;
    if (memory) {
      refusal.not_ours =
          minus_or_zero(minus_or_zero(memory->total, memory->free), account.ledger.reserved());
    }
    const size_t cached = account.totals().cached;
    if (attempt.is_reserve) {
      refusal.cause =
          fmt::format("the {} of VRAMSHIM_RESERVE does not fit", format_size(attempt.needed));
    } else if (attempt.could_fit && cached > 0 && refusal.cause.empty()) {
      refusal.cause = fmt::format("{} is cached, but in pieces or still in use by the device",
                                  format_size(cached));
    }
  }
  report_refusal(refusal);
  log_arena_map();
}

}  // namespace vramshim
