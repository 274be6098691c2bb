// The knobs as they apply to this process. A cap outlasts a launcher that tidies the environment:
// to lift one, its variable must be set to "none".
#pragma once

#include "base/knobs.h"

namespace vramshim {

// Those of the environment that make up a cap, as NAME=value.
std::vector<std::string> cap_variables();

// Copies them, in case the program clears or overwrites its environment. Call it at load.
void remember_cap_variables();

// Puts back into the environment those that are missing, and returns a warning or nothing.
std::string restore_cap_variables();

// Reads the environment as if they had been put back, under the machine's policy, and works out
// shares of the host's memory. Throws std::bad_alloc if the process lacks a descriptor for that.
KnobReading read_process_knobs();

}  // namespace vramshim
