#include "cli/run/job.h"

#include <fmt/core.h>

#include <system_error>

#include "base/job.h"
#include "base/processes.h"
#include "cli/run/descriptors.h"
#include "cli/run/environment.h"
#include "cli/run/job_group.h"
#include "cli/run/lookout.h"
#include "cli/run/program.h"

namespace vramshim {
namespace {

bool asks_for_cap(const RunOptions& options, const Knobs& knobs) {
  return options.knobs.contains("LIMIT") && knobs.limit.is_set() && !knobs.disable;
}

// A program that is in a group already stays there: a new one would take it out from under that
// cap.
bool needs_own_group(const RunOptions& options, const Knobs& knobs) {
  return asks_for_cap(options, knobs) && !options.per_process && knobs.group.empty();
}

// A job inside another is watched already.
bool needs_lookout(const RunOptions& options, const Knobs& knobs) {
  return asks_for_cap(options, knobs) && knobs.log != LogLevel::off &&
         !is_home_of(knobs.group_home, knobs.group);
}

void mark_job(const RunOptions& options, const Knobs& knobs, const JobGroup* own_group) {
  const std::string& group = own_group != nullptr ? own_group->name() : knobs.group;
  if (!asks_for_cap(options, knobs) || is_home_of(knobs.group_home, group)) return;
  JobMark mark{JobMark::per_process, knobs.limit.everywhere,
               knobs.host_limit.everywhere.has_value()};
  if (group.empty()) {
    unsetenv(run_home_variable);
  } else {
    setenv(run_home_variable, home_of(group).c_str(), 1);
    mark.launcher = own_group != nullptr ? own_group->launcher() : JobMark::without_launcher;
  }
  mark.set();  // the doctor tells of a system that does not allow it
}

bool catches(pid_t process, int signal) {
  const std::string status = read_about(process, "status");
  const size_t row = status.find("SigCgt:");
  return row != std::string::npos &&
         (std::strtoull(&status[row + 7], nullptr, 16) >> (signal - 1) & 1) != 0;
}

}  // namespace

int run_job(const RunOptions& options, const Knobs& knobs) {
  occupy_standard_descriptors();
  std::optional<JobGroup> group;
  try {
    if (needs_own_group(options, knobs)) group.emplace(options.command, knobs);
  } catch (const GroupError& error) {
    tell_user(
        fmt::format("{}; so the cap holds for each process, as with --per-process", error.what()));
  }

  mark_job(options, knobs, group ? &*group : nullptr);

  const auto start_threads = [&] {
    try {
      if (group) group->start_answering();
      if (needs_lookout(options, knobs)) start_lookout_thread();
    } catch (const std::system_error& error) {
      tell_user(fmt::format("cannot watch for processes that escape the cap: {}", error.what()));
    }
  };
  const int status =
      supervise_program(options.command, start_threads, [&](int signal, pid_t program) {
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
  if (needs_own_group(options, knobs)) end_like_program(run_job(options, knobs));
  mark_job(options, knobs, nullptr);
  if (needs_lookout(options, knobs)) start_lookout_process();
  become_program(std::move(options.command));
}

}  // namespace vramshim
