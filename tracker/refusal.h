// An allocation that the cap, the driver or a sub-allocator refused.
#pragma once

#include <optional>
#include <string>

#include "tracker/account.h"

namespace vramshim {

struct Refusal {
  Account* account = nullptr;
  Kind kind = Kind::device;
  size_t asked = 0;  // 0 where only the driver knows
  StreamId stream = default_stream;
  StackId stack = no_stack;
  Refuser refuser = Refuser::driver;
  std::optional<size_t> not_ours{};  // of the device: other processes, contexts and modules
  size_t by_peers = 0;               // in use by the other members of its group
  std::string cause{};               // more than the figures say, if anything
  std::string remedy{};              // a setting that would have avoided it
  bool will_spill = false;           // when its caller asks again, as it is known to do
};

// Call these under no lock. The first leaves a segment's refusal to its sub-allocator, which calls
// the second if it gives up.
void report_refusal(Refusal refusal);
void report_final_refusal(const Refusal& refusal);

// These give whole message lines, and wait for no lock.
// The last refusal, if that may have ended the program and has not been explained.
std::string fatal_refusal_text(int exit_status);
// Who holds memory; and, before the exit, who was last refused.
std::string owners_text(const Account& account, bool at_exit);

}  // namespace vramshim
