// The caches that frameworks keep above us, which hide who holds a block and where it ends.
#pragma once

#include <string>
#include <vector>

namespace vramshim {

// Sets the variables that the user has not, and returns those as NAME=value.
std::vector<std::string> switch_off_framework_caches(bool pytorchs_too);

}  // namespace vramshim
