#include "cli/run/job.h"

#include <fmt/core.h>

#include "base/run.h"
#include "cli/run/descriptors.h"
#include "cli/run/environment.h"
#include "cli/run/job_group.h"
#include "cli/run/program.h"

namespace vramshim {
namespace {

// A program that is in a group already stays there: a new one would take it out from under that
// cap.
bool needs_own_group(const RunOptions& options, const Knobs& knobs) {
  return options.knobs.contains("LIMIT") && knobs.limit.is_set() && !options.per_process &&
         knobs.group.empty() && !knobs.disable;
}

bool catches(pid_t process, int signal) {
  const std::string status = read_proc_file(fmt::format("/proc/{}/status", process).c_str());
  const size_t row = status.find("SigCgt:");
  return row != std::string::npos &&
         (std::strtoull(&status[row + 7], nullptr, 16) >> (signal - 1) & 1) != 0;
}

}  // namespace

int run_job(const RunOptions& options, const Knobs& knobs) {
  occupy_standard_descriptors();
  std::optional<JobGroup> group;
  try {
    if (needs_own_group(options, knobs)) group.emplace(options.command.front(), knobs);
  } catch (const GroupError& error) {
    tell_user(
        fmt::format("{}; so the cap holds for each process, as with --per-process", error.what()));
  }

  const int status = supervise_program(options.command, [&](int signal, pid_t program) {
    // Passed on, it would kill a script that only starts the workers.
    if (!group || signal != knobs.summary_signal || catches(program, signal)) return false;
    group->print_summary_so_far();
    return true;
  });
  try {
    if (group) group->print_summary();
  } catch (const GroupError& error) {
    tell_user(fmt::format("no summary: {}", error.what()));
  }
  return status;
}

void run_program(RunOptions options) {
  const Knobs knobs = prepare_environment(options);
  if (options.per_process && !knobs.group.empty()) {
    tell_user(
        fmt::format("--per-process does not leave group '{}'; if that has no cap yet, this sets it",
                    knobs.group));
  }
  if (!needs_own_group(options, knobs)) become_program(std::move(options.command));
  end_like_program(run_job(options, knobs));
}

}  // namespace vramshim
