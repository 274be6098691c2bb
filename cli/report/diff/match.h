// Pairs the sites of two runs, although the program was rebuilt and its lines have moved.
#pragma once

#include "cli/report/profile.h"

namespace vramshim::report {

// All the sites that have the same frames of the user's own, in either run or both.
struct SitePair {
  std::optional<uint32_t> old_site;  // the one that held most
  std::optional<uint32_t> new_site;
  Held old_held;  // at the peak
  Held new_held;

  int64_t change() const { return static_cast<int64_t>(new_held.bytes - old_held.bytes); }
};

struct MemoryOfRun {
  const Profile& profile;
  const Profile::Merged& merged;
};

// Only those whose bytes changed, the largest change first.
std::vector<SitePair> changed_sites(MemoryOfRun before, MemoryOfRun after);

}  // namespace vramshim::report
