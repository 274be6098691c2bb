// The numbers of a notebook's cells, whose files the kernel names by a hash.
#pragma once

#include <optional>
#include <string>

namespace vramshim {

// Has the interpreter's main thread look them up soon, since that needs its lock.
void ask_for_cell_number(const std::string& file, void* python_library);

std::optional<int> cell_number(const std::string& file);

}  // namespace vramshim
