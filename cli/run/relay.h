// Passes the launcher's signals on to the program, unless the program got them too.
#pragma once

#include "base/function_ref.h"
#include "cli/run/witness.h"

namespace vramshim {

// True if it has dealt with a signal, which is then not passed on.
using Intercept = FunctionRef<bool(int signal, pid_t program)>;

// Waits for at least one signal, which may be just the news that a child has changed.
void relay_signals(pid_t program, Witness& witness, Intercept intercept);

}  // namespace vramshim
