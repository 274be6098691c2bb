// What can be told from the names of a frame.
#pragma once

#include <string>
#include <string_view>

#include "tracker/stacks/function_names.h"

namespace vramshim::report {

// The package of a Python file; or, for the user's own, its name.
std::string python_package(std::string_view file);

// Whether native code is the user's, and not a library's that was installed or included.
bool is_own_code(std::string_view binary, std::string_view file, std::string_view short_function);

}  // namespace vramshim::report
