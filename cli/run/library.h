// The library that belongs to this command.
#pragma once

#include <string>

namespace vramshim {

// Beside the command, or in its installation's library folder. Throws a CommandError.
std::string find_library();

// Puts it ahead of any other preload, for the programs that this process starts.
void preload_library(const std::string& path);

}  // namespace vramshim
