// Functions' names as people want to read them. The library and the command share these.
#pragma once

#include <string>
#include <string_view>

namespace vramshim {

// Without the compiler's suffixes, such as .cold and .isra.0, or a symbol's version. Rust's
// are also without their generic arguments.
std::string demangled(std::string_view symbol);

bool is_rust_symbol(std::string_view symbol);

// Without its result type, template arguments and parameters, which can fill a screen.
std::string short_name(std::string_view function);

}  // namespace vramshim
