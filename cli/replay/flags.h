#pragma once

#include <CLI/CLI.hpp>

namespace vramshim {

inline void add_replay_command(CLI::App&) {}

}  // namespace vramshim
