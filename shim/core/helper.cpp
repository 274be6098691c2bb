#include "shim/core/helper.h"

#include <pthread.h>

#include "pool/decay.h"
#include "shim/core/background.h"
#include "shim/core/onlookers.h"
#include "shim/core/reports.h"
#include "shim/core/summary_signal.h"
#include "tracker/group/membership.h"

namespace vramshim {
namespace {

void run_helper() {
  pthread_setname_np(pthread_self(), "vramshim-helper");
  while (!program_has_ended()) {
    Doorbell& doorbell = Membership::doorbell();
    const uint32_t rings = doorbell.rings();
    std::optional<Nanoseconds> rest;
    try {
      const BackgroundWork work;
      if (work && take_summary_request()) print_summary_so_far();
      if (work) rest = answer_peers(&Ledger::membership);
      if (work) serve_onlookers();
    } catch (const std::bad_alloc&) {
      rest = second;
    }
    if (&doorbell == &Membership::doorbell())
      doorbell.wait(rings, rest.value_or(onlookers_interval));
  }
}

}  // namespace

std::optional<Nanoseconds> answer_peers(Membership* (Ledger::*which)() const) {
  bool is_over_cap = false;
  for_each_listed_pool([&](Pool& pool, Context* device) {
    Membership* membership = (pool.account.ledger.*which)();
    if (membership == nullptr) return;
    if (membership->was_erased()) pool.renew_quotas();  // which restores its entry
    const auto reclaim = [&](size_t bytes) {
      const size_t given = bytes > 0 ? reclaim_for_group(pool, device, bytes) : 0;
      if (membership->is_of_user()) membership->copy_usage(pool.account.stats);
      return given;
    };
    membership->answer_requests(reclaim);
    if (membership->is_of_user()) membership->copy_usage(pool.account.stats);
    if (const size_t excess = membership->excess()) reclaim(excess);
    is_over_cap |= membership->is_over_cap();
  });
  // Frees do not ring, so under a lowered cap we keep looking for what they leave.
  return is_over_cap ? std::optional(50 * millisecond) : std::nullopt;
}

void start_helper_if_needed(const Knobs& knobs) {
  const bool serves_onlookers = knobs.publishes && knobs.decay != 0;
  if (knobs.group.empty() && knobs.summary_signal == 0 && !serves_onlookers) return;
  start_background_thread(run_helper);
  if (knobs.summary_signal != 0) listen_for_summary_signal(knobs.summary_signal);
}

}  // namespace vramshim
