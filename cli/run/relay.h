// Passes the launcher's signals on to the program, unless the program got them too.
#pragma once

#include "cli/run/witness.h"

namespace vramshim {

// Waits for at least one signal, which may be just the news that a child has changed.
void relay_signals(pid_t program, Witness& witness);

}  // namespace vramshim
