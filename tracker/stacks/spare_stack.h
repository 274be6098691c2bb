// libdw takes hundreds of kilobytes of stack, which the program's thread or fibre may not have.
#pragma once

#include <string>

#include "base/function_ref.h"

namespace vramshim {

// On this thread, with signals blocked. Empty if host memory runs out.
std::string with_spare_stack(FunctionRef<std::string()> make_text);

}  // namespace vramshim
