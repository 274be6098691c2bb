// `vramshim run` and `vramshim record`.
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

  // Only for `record`.
  std::optional<std::string> output;
  bool keep_caches = false;
};

// Both end as the program does.
[[noreturn]] void run_program(RunOptions options);
[[noreturn]] void record_program(RunOptions options);

}  // namespace vramshim
