#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/process_knobs.h"
#include "base/run.h"
#include "base/wording.h"
#include "cli/report/keep_sources.h"
#include "cli/run/environment.h"
#include "cli/run/framework_caches.h"
#include "cli/run/job.h"
#include "cli/run/program.h"
#include "cli/run/trace_files.h"
#include "cli/shell_word.h"

namespace vramshim {
namespace {

void ask_for_stacks_and_trace(RunOptions& options) {
  const Knobs inherited = read_process_knobs().knobs;
  if (inherited.stack_depth == 0) {
    options.knobs.try_emplace("STACKS", "on");
  }
  if (options.output) {
    const std::string path(unwrapped(*options.output));
    if (path.empty() || path == "-") throw CommandError("-o needs the name of a file");
    // A file may be named "on" or "0".
    options.knobs["TRACE"] = path.find('/') == std::string::npos ? "./" + path : path;
  } else if (inherited.trace_path.empty()) {
    // With our PID, all files of this run begin alike, and no other run's do.
    options.knobs.try_emplace("TRACE", fmt::format("vramshim.{}.trace", getpid()));
  }
}

void say_what_to_run(const std::vector<std::string>& traces, const std::string& folder) {
  if (traces.empty()) {
    tell_user("no trace was written: did the program allocate GPU memory? See vramshim doctor");
    return;
  }
  std::string words;
  for (std::string path : traces) {
    if (path.starts_with(folder)) path.erase(0, folder.size());
    words += " " + shell_word(path.starts_with('-') ? "./" + path : path);
  }
  // Each rank has its own `record`, and the others may not have ended yet.
  if (launcher_rank() == 0) words += " # and the other ranks' traces";
  tell_user(fmt::format("recorded {}. To see who held the memory, run:",
                        counted(traces.size(), "trace")));
  // As the user typed it, since it may not be on the PATH.
  const std::string command = shell_word(program_invocation_name);
  write_whole(STDERR_FILENO, fmt::format("  {} report{}\n", command, words));
}

}  // namespace

void record_program(RunOptions options) {
  ask_for_stacks_and_trace(options);
  const Knobs knobs = prepare_environment(options);
  if (knobs.disable) throw CommandError("there is nothing to record while DISABLE is set");
  if (knobs.trace_path.empty()) throw CommandError("there is nothing to record with --trace off");
  const TraceFiles traces(knobs.trace_path);
  std::error_code gone;
  const std::string folder = std::filesystem::current_path(gone) / "";
  const auto changed =
      options.keep_caches ? std::vector<std::string>() : switch_off_framework_caches(false);

  const int status = run_job(options, knobs);
  const std::vector<std::string> written = traces.written();
  bool may_have_mattered = written.empty();
  for (const std::string& path : written) {
    const auto tables = report::keep_sources(path, knobs.trace_limit);
    may_have_mattered |= tables && tables->has_file({"-packages/jax", "/xla_", "-packages/numba"});
  }
  if (launcher_rank().value_or(0) == 0) {
    if (may_have_mattered && !changed.empty()) {
      tell_user(
          fmt::format("this run had {}, so that stacks name the real owners; --keep-caches leaves "
                      "those caches on",
                      joined(changed, ", ")));
    }
    say_what_to_run(written, folder);
  }
  end_like_program(status);
}

}  // namespace vramshim
