#pragma once

#include <CLI/CLI.hpp>

namespace vramshim {

inline void add_report_command(CLI::App&) {}

}  // namespace vramshim
