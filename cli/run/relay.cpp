#include "cli/run/relay.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"

namespace vramshim {
namespace {

// Slurm and systemd signal a job's processes one by one, and `timeout` signals its child and then
// the group. So the witness may get its copy this much later than the launcher.
constexpr Nanoseconds straggle = 50 * millisecond;

bool is_among(const Signals& signals, const siginfo_t& signal) {
  return std::ranges::any_of(signals, [&](const siginfo_t& other) {
    return other.si_signo == signal.si_signo && other.si_pid == signal.si_pid;
  });
}

// Signals that the launcher got, and those that the witness got in the same time.
struct Batch {
  pid_t program;
  Witness& witness;
  Signals received{};
  Signals witnessed{};

  void add(const siginfo_t& signal) {
    // What the program sends to its parent or its group must not come back to it.
    const bool from_child = signal.si_pid == program || signal.si_pid == witness.pid();
    const bool is_news = signal.si_signo == SIGCHLD && signal.si_code > 0;
    if (!from_child && !is_news) received.push_back(signal);
  }

  // Until both have nothing left, so that the two copies of a signal are never in different
  // batches.
  void gather() {
    for (bool more = true; more;) {
      for (const siginfo_t& signal : witness.take_signals()) witnessed.push_back(signal);
      const Signals pending = take_pending_signals();
      for (const siginfo_t& signal : pending) add(signal);
      more = !pending.empty();
    }
  }

  bool is_all_witnessed() const {
    return std::ranges::all_of(received,
                               [&](const siginfo_t& one) { return is_among(witnessed, one); });
  }
};

void pass_on(pid_t program, const siginfo_t& signal) {
  if (signal.si_code == SI_QUEUE) {
    sigqueue(program, signal.si_signo, signal.si_value);
  } else {
    kill(program, signal.si_signo);
  }
}

}  // namespace

void relay_signals(pid_t program, Witness& witness, Intercept intercept) {
  sigset_t all;
  sigfillset(&all);
  Batch batch{program, witness};
  if (siginfo_t first; sigwaitinfo(&all, &first) > 0) batch.add(first);
  batch.gather();
  if (!batch.is_all_witnessed()) {
    sleep_for(straggle);
    batch.gather();
  }

  // In the launcher's place, a program that starts a group of its own would still lead this one.
  const bool has_split_group = getpgrp() == getpid() && getpgid(program) == program;
  for (const siginfo_t& signal : batch.received) {
    if (!is_among(batch.witnessed, signal)) {
      if (!intercept(signal.si_signo, program)) pass_on(program, signal);
    } else if (has_split_group) {
      killpg(program, signal.si_signo);
    }
  }
}

}  // namespace vramshim
