// The program and all its children.
#pragma once

#include "cli/run/run.h"

namespace vramshim {

// Runs it as a child, under one cap if --limit asks for that, and returns its wait status.
int run_job(const RunOptions& options, const Knobs& knobs);

}  // namespace vramshim
