// Wakes one thread: from a signal handler, or from another process if it lies in shared memory.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <optional>

#include "base/clock.h"

namespace vramshim {

class Doorbell {
 public:
  void ring() {
    ++rings_;
    syscall(SYS_futex, &rings_, FUTEX_WAKE, 1);
  }

  // Read this before looking for work, and give it to `wait` after.
  uint32_t rings() const { return rings_; }

  void wait(uint32_t rings_heard, std::optional<Nanoseconds> longest) {
    const timespec timeout = to_timespec(longest.value_or(0));
    syscall(SYS_futex, &rings_, FUTEX_WAIT, rings_heard, longest ? &timeout : nullptr);
  }

 private:
  std::atomic<uint32_t> rings_ = 0;
};

}  // namespace vramshim
