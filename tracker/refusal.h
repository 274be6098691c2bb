// An allocation that the cap or the driver refused.
#pragma once

#include <optional>
#include <string>

#include "tracker/account.h"

namespace vramshim {

struct Refusal {
  const Account* account = nullptr;
  Kind kind = Kind::device;
  size_t asked = 0;  // 0 where only the driver knows
  StreamId stream = default_stream;
  StackId stack = no_stack;
  bool by_cap = false;
  std::optional<size_t> not_ours{};  // of the device: other processes, contexts and modules
  std::string cause{};               // more than the figures say, if anything
};

// Whether the next refusal will be explained in full.
bool is_first_refusal();

// Call under no lock.
void report_refusal(const Refusal& refusal);

// Who was last refused and who holds memory, as whole message lines. Takes no lock.
std::string owners_text(const Account& account, bool at_exit);

}  // namespace vramshim
