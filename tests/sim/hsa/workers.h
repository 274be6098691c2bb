// The threads that stand in for the hardware. They start on demand and are reused.
#pragma once

#include <deque>
#include <functional>

namespace sim {

using Job = std::function<void()>;

// Starts `job` at once, however many others are blocked.
void run_in_background(Job job);

// Runs its jobs in the background, one at a time and in order. Must never be destroyed.
class Lane {
 public:
  void post(Job job);

 private:
  void drain();

  std::deque<Job> jobs_;
  unsigned running_in_ = 0;  // the fork generation whose thread drains the lane, or 0
};

}  // namespace sim
