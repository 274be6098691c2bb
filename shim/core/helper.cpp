#include "shim/core/helper.h"

#include <pthread.h>

#include <csignal>
#include <cstring>

#include "base/log.h"
#include "pool/pool.h"
#include "shim/core/decay_clock.h"
#include "shim/core/hook.h"
#include "shim/core/reports.h"
#include "shim/core/summary_signal.h"
#include "tracker/group/membership.h"

namespace vramshim {
namespace {

struct Tended {
  Pool& pool;
  Context* device;
  const Tended* next;
};
constinit std::atomic<const Tended*> newest_tended = nullptr;

// A fork or an exit raises `pauses`, and then gives the helper a while to leave the driver.
constinit std::atomic<int> pauses = 0;
constinit std::atomic<bool> is_working = false;

void pause_helper(Nanoseconds patience) {
  if (!process::is_active) return;  // a forked child has no helper
  ++pauses;
  for (const Nanoseconds deadline = now() + patience; is_working && now() < deadline;) {
    sleep_for(100 * microsecond);
  }
}

void resume_helper() {
  if (!process::is_active) return;
  --pauses;
  Membership::doorbell().ring();
}

// Returns how long it may sleep.
std::optional<Nanoseconds> do_chores(DecayClock& decay) {
  bool is_over_cap = false;
  for (const Tended* tended = newest_tended; tended != nullptr; tended = tended->next) {
    Membership* membership = tended->pool.account.ledger.membership();
    if (membership == nullptr) continue;
    const auto shed = [&](size_t bytes) { return tended->pool.shed(tended->device, bytes); };
    membership->answer_requests(shed);
    if (const size_t excess = membership->excess()) shed(excess);
    is_over_cap |= membership->is_over_cap();
  }
  decay.visit_if_due([](Nanoseconds idle_before) {
    for (const Tended* tended = newest_tended; tended != nullptr; tended = tended->next) {
      tended->pool.decay(idle_before);
    }
  });
  // Frees do not ring, so under a lowered cap we keep looking for what they leave.
  constexpr Nanoseconds next_look = 50 * millisecond;
  return is_over_cap ? std::min(decay.until_due().value_or(next_look), next_look)
                     : decay.until_due();
}

void* run_helper(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "vramshim");
  const InsideShim inside;
  DecayClock decay(process::knobs().decay);
  for (;;) {
    Doorbell& doorbell = Membership::doorbell();
    const uint32_t rings = doorbell.rings();
    std::optional<Nanoseconds> rest;
    is_working = true;
    try {
      if (pauses == 0 && take_summary_request()) print_summary_so_far();
      if (pauses == 0) rest = do_chores(decay);
    } catch (const std::bad_alloc&) {
      rest = second;
    }
    is_working = false;
    if (&doorbell == &Membership::doorbell()) doorbell.wait(rings, rest);
  }
}

}  // namespace

void have_helper_tend(Pool& pool, Context* device) {
  auto* tended = new Tended{pool, device, newest_tended};
  while (!newest_tended.compare_exchange_weak(tended->next, tended)) {
  }
}

void start_helper_if_needed(const Knobs& knobs) {
  if (knobs.group.empty() && knobs.decay == 0 && knobs.summary_signal == 0) return;
  // The vendor has started by now, so this runs before its own teardown.
  std::atexit([] { pause_helper(second); });
  pthread_atfork([] { pause_helper(50 * millisecond); }, resume_helper, nullptr);

  sigset_t all_signals;
  sigset_t program_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &program_mask);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run_helper, nullptr);
  pthread_sigmask(SIG_SETMASK, &program_mask, nullptr);
  if (error != 0) {
    log(LogLevel::warn,
        "cannot start a thread ({}): idle blocks will stay while the program sleeps",
        std::strerror(error));
  } else {
    pthread_detach(thread);
  }
  if (knobs.summary_signal != 0) listen_for_summary_signal(knobs.summary_signal);
}

}  // namespace vramshim
