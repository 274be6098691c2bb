// The profile in pprof's format: profile.proto, compressed with gzip.
#pragma once

#include "cli/report/profile.h"

namespace vramshim::report {

std::string render_pprof(const Profile& profile);

}  // namespace vramshim::report
