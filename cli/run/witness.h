// A process that stands beside the program, in the launcher's process group.
//
// The kernel does not say whether a signal was sent to one process or to many. Nobody addresses the
// witness alone, so a signal that it got went to the whole job, and the program has it already.
// The witness also acts for the launcher while that is stopped.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <string>
#include <vector>

namespace vramshim {

using Signals = std::vector<siginfo_t>;

// Takes this process's pending signals, which must be blocked.
Signals take_pending_signals();

class Witness {
 public:
  // Call with all signals blocked.
  Witness(pid_t program, const std::vector<std::string>& command);
  Witness(const Witness&) = delete;
  ~Witness();

  pid_t pid() const { return pid_; }

  // Those that it got since the last call; none if it was killed.
  Signals take_signals();

  // The launcher is about to stop because the program did, and must wake when the program does.
  void expect_stop();

 private:
  pid_t pid_;
  int socket_;
};

}  // namespace vramshim
