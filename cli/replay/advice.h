// Picks a setting, and says what to run.
#pragma once

#include "cli/replay/study.h"

namespace vramshim::replay {

// Knobs hold for the whole process, so this weighs all its devices together.
std::string advise(const Recording& recording, const std::vector<Setting>& settings,
                   const std::vector<Study>& studies);

// Between the thousands.
std::string with_commas(uint64_t count);

}  // namespace vramshim::replay
