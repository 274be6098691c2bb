// The two functions of fmt's that all others call, compiled once: in every unit they would be a
// third of the build. Naming them makes the compiler keep them, in any version of fmt.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace vramshim {

[[gnu::used]] std::string (*const kept_format)(fmt::string_view, fmt::format_args) = fmt::vformat;
[[gnu::used]] void (*const kept_print)(fmt::string_view, fmt::format_args) = fmt::vprint;

}  // namespace vramshim
