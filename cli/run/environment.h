// The environment that the program starts in.
#pragma once

#include "cli/run/run.h"

namespace vramshim {

// Turns flags into variables, checks them all, and preloads the library. Paths in the result are
// absolute.
Knobs prepare_environment(const RunOptions& options);

}  // namespace vramshim
