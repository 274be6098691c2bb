// The diff command.
#pragma once

#include "cli/report/report.h"

namespace vramshim::report {

struct DiffOptions : SharedOptions {
  std::string old_run;
  std::string new_run;
  std::optional<std::string> max_increase;
};

void run_diff(const DiffOptions& options);

}  // namespace vramshim::report
