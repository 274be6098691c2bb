// One device's part of a profile, from its history.
#pragma once

#include "cli/report/sites.h"
#include "cli/report/tally.h"

namespace vramshim::report {

// Nothing if the device was never asked for memory. `sites` has begun the trace.
std::optional<Profile::Memory> memory_of(Tally& tally, size_t device, const trace::Tables& tables,
                                         const Profile& profile, Sites& sites, bool with_moments);

}  // namespace vramshim::report
