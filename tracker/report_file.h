// A file that the user named for a report. A rerun replaces it; processes of one run never
// overwrite one another's.
#pragma once

#include <string>
#include <string_view>

#include "base/clock.h"

namespace vramshim {

struct ReportFile {
  std::string pattern;  // may hold %p, %h and %r
  std::string folder;   // that a relative pattern starts from
  Nanoseconds run_start = 0;

  // Warns if it fails.
  bool write(std::string_view content) const;
};

}  // namespace vramshim
