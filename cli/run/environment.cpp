#include "cli/run/environment.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/policy/file.h"
#include "base/process_knobs.h"
#include "base/wording.h"
#include "cli/output_guard.h"
#include "cli/run/library.h"
#include "cli/run/meanings.h"

namespace vramshim {
namespace {

void check_flag(const KnobSpec& knob, const std::string& given) {
  const std::string_view value = unwrapped(given);
  const bool is_bare_number = value.find_first_not_of("0123456789.") == std::string_view::npos;
  Knobs alone;
  if (!knob.parse(value, alone)) {
    const bool takes_unit = knob.forms.find("a size") != std::string_view::npos ||
                            knob.forms.find("a duration") != std::string_view::npos;
    throw CommandError(fmt::format("{} '{:.200}' {}: {}", knob.flag(), value,
                                   is_bare_number && takes_unit ? "has no unit" : "is not valid",
                                   knob.advice(value)));
  }
  const auto bytes =
      knob.forms.find("a size") != std::string_view::npos ? parse_size(value) : std::nullopt;
  const auto amount = parse_amount(value);
  const bool is_zero = amount && !amount->is_share() && amount->bytes == 0;
  if (knob.name.ends_with("LIMIT") && is_zero)
    tell_user(fmt::format("{} {} means no cap", knob.flag(), value));
  if (is_bare_number && bytes > 0U && bytes < MiB) {
    tell_user(fmt::format("{} {} has no unit, and so is in bytes", knob.flag(), value));
  }
}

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
    check_flag(knob, given->second);
    setenv(knob.variable().c_str(), given->second.c_str(), 1);
  }
}

// So that it stays put when the program starts others in other folders, or with another HOME.
void anchor(const char* variable, std::string& path, bool is_pattern) {
  if (path.starts_with('/')) setenv(variable, path.c_str(), 1);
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
  if (const std::string warning = restore_cap_variables(); !warning.empty()) tell_user(warning);
  Cap outer;
  if (options.knobs.contains("LIMIT")) {
    const Knobs inherited = read_knobs(environ).knobs;
    const bool binds = !inherited.group.empty() || std::getenv(run_limit_variable) != nullptr;
    if (binds && !options.knobs.contains("GROUP")) outer = inherited.limit;
    unsetenv(run_limit_variable);
  }
  set_variables(options);
  KnobReading reading = read_process_knobs();
  if (!reading.bad_values.empty()) throw CommandError(reading.bad_values.front().message);
  // Now, since the program may run for a long time before it allocates.
  for (const std::string& warning : reading.fresh_warnings()) tell_user(warning);
  if (!reading.warnings.empty()) {
    constexpr size_t longest = 16 * KiB;  // well within what exec takes
    setenv(warned_variable, joined(reading.warnings, " | ").substr(0, longest).c_str(), 1);
  }

  Knobs& knobs = reading.knobs;
  if (!knobs.stats_path.starts_with("/dev/")) refuse_to_replace_program(knobs.stats_path);
  refuse_to_replace_program(knobs.trace_path);
  anchor("VRAMSHIM_STATS", knobs.stats_path, true);
  anchor("VRAMSHIM_TRACE", knobs.trace_path, true);
  // It may be the policy's default, and a job's processes look for the variable.
  if (!knobs.group.empty()) setenv("VRAMSHIM_GROUP", knobs.group.c_str(), 0);
  if (knobs.group.find('/') != std::string::npos) anchor("VRAMSHIM_GROUP", knobs.group, false);
  if (const char* typed = std::getenv(policy_variable)) {
    std::string path = further_policy_path(typed);
    anchor(policy_variable, path, false);
  }
  fix_meanings(knobs, outer);
  const std::string library = find_library();
  preload_library(library);
  // NVTX has one tool at a time, and one that the user has chosen stays.
  if (!knobs.trace_path.empty() && !knobs.disable)
    setenv("NVTX_INJECTION64_PATH", library.c_str(), 0);
  return knobs;
}

}  // namespace vramshim
