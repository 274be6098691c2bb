// An allocation that the cap or the driver refused.
#pragma once

#include <optional>
#include <string>

#include "tracker/account.h"

namespace vramshim {

struct Refusal {
  const Account* account = nullptr;
  Kind kind = Kind::device;
  size_t asked = 0;
  StreamId stream = default_stream;
  StackId stack = no_stack;
  bool by_cap = false;
  std::optional<size_t> not_ours;  // of the device: other processes, contexts and modules
  std::string cause;               // more than the figures say, if anything
};

// Explains the first in full, and keeps the latest for the exit. Call under no lock.
void report_refusal(const Refusal& refusal);

// Whole message lines; empty unless a later refusal than the first was made. Takes no lock.
std::string last_refusal_text();

}  // namespace vramshim
