// `vramshim check`. Each process prints its own faults, and adds them to a file of ours.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "base/descriptor.h"
#include "base/process_knobs.h"
#include "base/wording.h"
#include "cli/output_guard.h"
#include "cli/report/suppressions.h"
#include "cli/report/thresholds.h"
#include "cli/run/environment.h"
#include "cli/run/framework_caches.h"
#include "cli/run/job.h"
#include "cli/run/program.h"
#include "tracker/report_file.h"

namespace vramshim {
namespace {

using Json = nlohmann::ordered_json;

struct Findings {
  size_t processes = 0;
  Json faults = Json::array();
};

// A process of the job may be another user's, so anyone who knows the file's name may add to it.
// Its folder cannot be listed.
class FaultFile {
 public:
  FaultFile() {
    const char* given = std::getenv("TMPDIR");
    const std::filesystem::path base = given != nullptr && *given != '\0' ? given : "/tmp";
    folder_ = std::filesystem::absolute(base / "vramshim-check-XXXXXX");
    const bool has_folder = mkdtemp(folder_.data()) != nullptr;
    path_ = folder_ + "/XXXXXX";
    const Descriptor file(has_folder ? mkostemp(path_.data(), O_CLOEXEC) : -1);
    if (file < 0 || fchmod(file, 0622) != 0 || chmod(folder_.c_str(), 0711) != 0) {
      throw CommandError(fmt::format("cannot make a file for the faults in '{}': {}; set TMPDIR",
                                     base.string(), std::strerror(errno)));
    }
  }
  FaultFile(const FaultFile&) = delete;
  ~FaultFile() {
    unlink(path_.c_str());
    rmdir(folder_.c_str());
  }

  const std::string& path() const { return path_; }

  // Empty if the job has removed it. Each process adds an empty line at its first allocation.
  std::optional<Findings> read() const {
    std::ifstream file(path_);
    if (!file) return std::nullopt;
    Findings found;
    for (std::string line; std::getline(file, line);) {
      const Json fault = Json::parse(line, nullptr, false);
      if (line.empty()) {
        ++found.processes;
      } else {
        found.faults.push_back(fault.is_object() ? fault : Json{{"fault", "unreadable report"}});
      }
    }
    return found;
  }

 private:
  std::string folder_;
  std::string path_;
};

void hand_over_patterns(const std::vector<std::string>& paths) {
  constexpr size_t most_bytes = 100'000;  // a variable takes 128 KiB
  if (paths.empty()) return;
  const std::string patterns = joined(report::Suppressions(paths).unused(), "\n");
  if (patterns.size() > most_bytes) {
    throw CommandError(fmt::format("--suppress: the patterns have {} bytes, and check takes {}",
                                   patterns.size(), most_bytes));
  }
  setenv(check_patterns_variable, patterns.c_str(), 1);
}

// Now, since the program may run for a long time.
ReportFile json_file(const std::string& given) {
  const std::string path(unwrapped(given));
  if (path.empty() || path == "-") throw CommandError("--json needs the name of a file");
  refuse_to_replace_program(path);
  const std::filesystem::path whole = std::filesystem::absolute(path);
  const bool is_folder = std::filesystem::is_directory(whole);
  const bool exists = std::filesystem::exists(whole);
  if (is_folder || access((exists ? whole : whole.parent_path()).c_str(), W_OK) != 0) {
    throw CommandError(fmt::format("--json: cannot write '{}': {}", path,
                                   std::strerror(is_folder ? EISDIR : errno)));
  }
  return {path, std::filesystem::current_path(), join_run()};
}

std::string verdict_on(const Findings& found) {
  const auto& [processes, faults] = found;
  if (faults.empty() && processes == 0) {
    return "nothing was checked: did the program allocate GPU memory? See vramshim doctor";
  }
  if (faults.empty()) return "check found no fault in " + counted(processes, "process");
  std::map<std::string, size_t> counts;
  for (const Json& fault : faults) ++counts[fault.value("fault", "")];
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [name, count] : counts) parts.push_back(fmt::format("{}: {}", name, count));
  return fmt::format("check found {} ({})", counted(faults.size(), "fault"), joined(parts, ", "));
}

struct Outcome {
  int status = 0;  // as wait gives it
  std::optional<Findings> found;
};

Outcome run_checked(const RunOptions& options, const Knobs& knobs) {
  const FaultFile file;
  setenv(check_faults_variable, file.path().c_str(), 1);
  const int status = run_job(options, knobs);
  return {status, file.read()};
}

}  // namespace

void check_program(RunOptions options) {
  if (options.leaks) options.knobs["CHECK"] = "leaks";
  if (read_process_knobs().knobs.check == Check::off) options.knobs.try_emplace("CHECK", "on");
  hand_over_patterns(options.suppressions);
  const Knobs knobs = prepare_environment(options);
  if (knobs.disable) throw CommandError("there is nothing to check while DISABLE is set");
  if (knobs.check == Check::off) throw CommandError("there is nothing to check with --check off");
  const auto json = options.json ? std::optional(json_file(*options.json)) : std::nullopt;
  if (!options.keep_caches) switch_off_framework_caches(true);

  const auto [status, found] = run_checked(options, knobs);
  if (!found) throw CommandError("the job removed the file of faults, so none can be counted");
  const bool has_exited = WIFEXITED(status);
  const Json result{{"format", 1},
                    {"command", options.command},
                    {"exit_status", has_exited ? Json(WEXITSTATUS(status)) : Json()},
                    {"signal", has_exited ? Json() : Json(WTERMSIG(status))},
                    {"processes", found->processes},
                    {"faults", found->faults}};
  const bool is_written =
      !json || json->write(result.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
  if (!found->faults.empty() || launcher_rank().value_or(0) == 0) tell_user(verdict_on(*found));
  if (status != 0) end_like_program(status);
  std::exit(!found->faults.empty() ? report::limit_passed_exit_code : is_written ? 0 : 2);
}

}  // namespace vramshim
