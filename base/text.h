// Text that people typed.
#pragma once

#include <string>
#include <string_view>

namespace vramshim {

// Without the spaces and quotes around it.
std::string_view unwrapped(std::string_view text);

std::string lowercase(std::string_view text);

// With control characters and invalid UTF-8 escaped, so that a terminal shows it and does not obey
// it.
std::string printable(std::string_view text);

size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace vramshim
