// The files that the processes of a run make from one trace path.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/clock.h"

namespace vramshim {

class TraceFiles {
 public:
  // Make it before the run. `pattern` is absolute. Throws a CommandError if it cannot be written.
  explicit TraceFiles(std::string pattern);

  // Those that this run has written since then.
  std::vector<std::string> written() const;

 private:
  std::map<std::string, Nanoseconds> change_times() const;

  std::string pattern_;
  std::map<std::string, Nanoseconds> before_;
};

}  // namespace vramshim
