// The profile's timelines as counters, and its phases as slices, for Perfetto.
#pragma once

#include "cli/report/profile.h"

namespace vramshim::report {

std::string render_perfetto(const Profile& profile);

}  // namespace vramshim::report
