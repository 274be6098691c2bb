// `vramshim run`, `record` and `check`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/knobs.h"
#include "cli/command.h"

namespace vramshim {

struct RunOptions {
  std::map<std::string_view, std::string> knobs;  // those given as flags, by name
  bool fast = false;
  bool per_process = false;
  std::vector<std::string> command;

  bool keep_caches = false;           // for `record` and `check`
  std::optional<std::string> output;  // for `record`

  // For `check`.
  bool leaks = false;
  std::optional<std::string> json;
  std::vector<std::string> suppressions;
};

// Both end as the program does.
[[noreturn]] void run_program(RunOptions options);
[[noreturn]] void record_program(RunOptions options);
// So does this one, unless the program succeeds with a fault.
[[noreturn]] void check_program(RunOptions options);

}  // namespace vramshim
