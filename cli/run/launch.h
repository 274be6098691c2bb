// Starts a program under the library.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace vramshim {

// Checks the knobs in the environment, and becomes the program: so its signals, terminal and exit
// status are its own.
[[noreturn]] void launch(std::vector<std::string> command);

}  // namespace vramshim
