// What can be told from the names of a frame.
#pragma once

#include <string>
#include <string_view>

#include "tracker/stacks/function_names.h"

namespace vramshim::report {

// The package of a Python file; or, for the user's own, its name.
std::string python_package(std::string_view file);

}  // namespace vramshim::report
