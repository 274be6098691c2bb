#pragma once

#include <CLI/CLI.hpp>

namespace vramshim {

inline void add_doctor_command(CLI::App&) {}

}  // namespace vramshim
