#include "shim/core/summary_signal.h"

#include <cerrno>
#include <csignal>

#include "tracker/group/membership.h"

namespace vramshim {
namespace {

constinit std::atomic<bool> summary_is_wanted = false;
constinit struct sigaction programs_action{};

void on_summary_signal(int signal, siginfo_t* details, void* context) {
  const int program_errno = errno;
  summary_is_wanted = true;
  Membership::doorbell().ring();
  errno = program_errno;
  if (programs_action.sa_handler == SIG_DFL || programs_action.sa_handler == SIG_IGN) return;
  if ((programs_action.sa_flags & SA_SIGINFO) != 0) {
    programs_action.sa_sigaction(signal, details, context);
  } else {
    programs_action.sa_handler(signal);
  }
}

}  // namespace

void listen_for_summary_signal(int signal) {
  sigaction(signal, nullptr, &programs_action);
  struct sigaction ours = programs_action;
  const bool is_handled = ours.sa_handler != SIG_DFL && ours.sa_handler != SIG_IGN;
  ours.sa_flags = SA_SIGINFO | (is_handled ? ours.sa_flags : SA_RESTART);
  ours.sa_sigaction = on_summary_signal;
  sigaction(signal, &ours, nullptr);
}

bool take_summary_request() { return summary_is_wanted.exchange(false); }

}  // namespace vramshim
