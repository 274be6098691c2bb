// Text by the columns that it takes on a terminal, under this process's locale.
#pragma once

#include <string>

namespace vramshim {

size_t columns_of(const std::string& text);

// What lies within `count` columns from `first`. A wide character at either edge is left out.
std::string column_range(const std::string& text, size_t first, size_t count);

// Cut to `width`, with a + in the last column if anything is lost.
std::string cut_to(const std::string& text, size_t width);

// Printable, and exactly `width` wide.
std::string padded(const std::string& text, size_t width);

// A command line that starts with the program's own name.
std::string without_folder(const std::string& command);

}  // namespace vramshim
