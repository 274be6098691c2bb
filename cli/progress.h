// One line on a terminal that shows how far long work has come, and is gone afterwards.
#pragma once

#include <string>

#include "base/clock.h"

namespace vramshim {

// Silent unless stderr is a terminal and the work takes a while.
class Progress {
 public:
  // `label` may hold the user's text. `total` is in any unit.
  Progress(const std::string& label, uint64_t total);
  Progress(const Progress&) = delete;
  ~Progress();

  // Cheap, but reads the clock.
  void update(uint64_t done);

 private:
  std::string label_;
  uint64_t total_;
  bool is_on_terminal_;
  bool is_shown_ = false;
  Nanoseconds next_update_;
};

}  // namespace vramshim
