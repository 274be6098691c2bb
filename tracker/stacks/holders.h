// How much of an account's memory each stack holds.
#pragma once

#include <utility>
#include <vector>

#include "tracker/stacks/stacks.h"

namespace vramshim {

void start_holders();

struct Holder {
  StackId stack = no_stack;
  int64_t bytes = 0;
  int64_t allocations = 0;

  auto order() const { return std::pair(-bytes, stack); }
};

// The largest first. Takes no lock, so the figures may be a few allocations apart.
std::vector<Holder> holders_of(const Account& account, bool with_abandoned);

}  // namespace vramshim
