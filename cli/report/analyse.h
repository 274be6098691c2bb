// Reads traces, and merges them into a profile.
#pragma once

#include "cli/report/profile.h"
#include "cli/report/range.h"
#include "cli/report/suppressions.h"

namespace vramshim::report {

struct Analysis {
  std::vector<std::string> traces;
  std::vector<std::string> binary_folders;
  Suppressions& suppressions;
  TimeRange range{};
  // These take memory, and only some outputs need them.
  bool with_moments = false;
  bool with_slices = false;
};

Profile analyse(const Analysis& analysis);

}  // namespace vramshim::report
