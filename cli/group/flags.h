#pragma once

#include <CLI/CLI.hpp>

namespace vramshim {

inline void add_group_commands(CLI::App&) {}

}  // namespace vramshim
