// What the threads of our own have in common: how they start, and when they stand down.
#pragma once

#include "base/function_ref.h"

namespace vramshim {

class Context;
class Pool;

// `device` is null for pinned memory.
void list_for_background(Pool& pool, Context* device);
void for_each_listed_pool(FunctionRef<void(Pool& pool, Context* device)> visit);

// Call once, after the vendor has started, so that our threads stop before its own teardown.
void stand_down_at_fork_and_exit();

// The thread is detached and blocks all signals. A failure gets one warning.
bool start_background_thread(void (*run)());

// True once the main thread has called pthread_exit and only threads of ours are left. They must
// then return, or the process would never exit.
bool program_has_ended();

// A fork or an exit gives one that lives a while to end. If false, it must call no driver.
class BackgroundWork {
 public:
  BackgroundWork();
  BackgroundWork(const BackgroundWork&) = delete;
  ~BackgroundWork();
  explicit operator bool() const;
};

}  // namespace vramshim
