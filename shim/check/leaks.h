// What the program never freed.
#pragma once

#include "shim/check/faults.h"
#include "shim/check/registry.h"

namespace vramshim::check {

// Calls no driver.
void report_leaks(const Account& account, Registry& registry, Reporter& reporter);

}  // namespace vramshim::check
