// The thread that answers the group and `vramshim trim --all`, and prints the summary on a signal.
#pragma once

#include "base/knobs.h"

namespace vramshim {

// Call once, under no lock.
void start_helper_if_needed(const Knobs& knobs);

}  // namespace vramshim
