// Merges statistics files (docs/statistics.md), and shows the worst process.
#pragma once

#include <string>
#include <vector>

namespace vramshim::report {

std::string statistics_text(const std::vector<std::string>& paths, size_t top);

}  // namespace vramshim::report
