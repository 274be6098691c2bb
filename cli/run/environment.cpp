#include "cli/run/environment.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "cli/run/library.h"

namespace vramshim {
namespace {

void set_variables(const RunOptions& options) {
  if (options.fast) {
    setenv("VRAMSHIM_POOL", "arena", 1);
    setenv("VRAMSHIM_ASYNC", "pool", 1);
    setenv("VRAMSHIM_FREE", "async", 1);
  }
  for (const KnobSpec& knob : knob_table()) {
    const auto given = options.knobs.find(knob.name);
    if (given == options.knobs.end()) continue;
    if (unwrapped(given->second).empty()) {
      throw CommandError(fmt::format("{} is empty: give {}", knob.flag(), knob.forms));
    }
    setenv(knob.variable().c_str(), given->second.c_str(), 1);
  }
}

// So that it stays put when the program starts others in other folders.
void anchor(const char* variable, std::string& path, bool is_pattern) {
  if (path.empty() || path.starts_with('/')) return;
  std::string folder;
  for (const char letter : std::filesystem::current_path().string()) {
    folder.append(is_pattern && letter == '%' ? 2 : 1, letter);
  }
  path = folder + "/" + path.substr(path.starts_with("./") ? 2 : 0);
  setenv(variable, path.c_str(), 1);
}

}  // namespace

Knobs prepare_environment(const RunOptions& options) {
  set_variables(options);
  KnobReading reading = read_knobs(environ);
  if (!reading.bad_values.empty()) throw CommandError(reading.bad_values.front().message);
  // Now, since the program may run for a long time before it allocates.
  for (const std::string& warning : reading.warnings) tell_user(warning);

  Knobs& knobs = reading.knobs;
  anchor("VRAMSHIM_STATS", knobs.stats_path, true);
  anchor("VRAMSHIM_TRACE", knobs.trace_path, true);
  if (knobs.group.find('/') != std::string::npos) anchor("VRAMSHIM_GROUP", knobs.group, false);
  preload_library(find_library());
  return knobs;
}

}  // namespace vramshim
