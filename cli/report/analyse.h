// Reads traces, and merges them into a profile.
#pragma once

#include "cli/report/profile.h"

namespace vramshim::report {

Profile analyse(const std::vector<std::string>& traces,
                const std::vector<std::string>& binary_folders);

}  // namespace vramshim::report
