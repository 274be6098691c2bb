// The thread that answers the group and `vramshim trim --all`, and prints the summary on a signal.
#pragma once

#include "base/knobs.h"
#include "tracker/ledger.h"

namespace vramshim {

// Call once, under no lock.
void start_helper_if_needed(const Knobs& knobs);

// Gives back what those who share a cap have asked for, in the group or as one user. Returns how
// soon to look again, unless that can wait for the doorbell.
std::optional<Nanoseconds> answer_peers(Membership* (Ledger::*which)() const);

}  // namespace vramshim
