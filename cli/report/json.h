// All that the text report says, for programs. docs/report-json.md describes it.
#pragma once

#include "cli/report/profile.h"
#include "cli/report/statistics_file.h"

namespace vramshim::report {

std::string render_json(const Profile& profile, const std::vector<Statistics>& statistics);

}  // namespace vramshim::report
