// Merges statistics files (docs/statistics.md), and shows the worst process.
#pragma once

#include "cli/report/statistics_file.h"

namespace vramshim::report {

std::string statistics_text(std::vector<Statistics> processes, size_t top);

}  // namespace vramshim::report
