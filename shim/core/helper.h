// The thread that answers the group and `vramshim trim --all`, and prints the summary on a signal.
// It starts only if a knob calls for one of those.
#pragma once

#include "base/knobs.h"

namespace vramshim {

// Call once, under no lock.
void start_helper_if_needed(const Knobs& knobs);

}  // namespace vramshim
