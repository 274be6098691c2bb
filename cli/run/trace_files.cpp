#include "cli/run/trace_files.h"

#include <fmt/core.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstring>
#include <span>

#include "base/descriptor.h"
#include "base/run.h"
#include "cli/command.h"
#include "cli/trace/reader.h"
#include "tracker/trace/mapped_file.h"

namespace vramshim {
namespace {

struct Wildcards {
  std::string glob;
  std::string fixed_start;  // the path up to its first placeholder
  bool is_fixed = true;     // it has none
};

Wildcards wildcards_for(std::string_view pattern) {
  Wildcards result;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view pair = pattern.substr(at, 2);
    if (pair == "%p" || pair == "%r" || pair == "%h") {
      result.glob += pair == "%h" ? "*" : "[0-9]*";
      result.is_fixed = false;
      ++at;
      continue;
    }
    if (pair == "%%") ++at;
    if (std::strchr("*?[\\", pattern[at]) != nullptr) result.glob += '\\';
    result.glob += pattern[at];
    if (result.is_fixed) result.fixed_start += pattern[at];
  }
  return result;
}

// Another run may write to the same pattern at the same time.
bool is_trace_of_this_run(const std::string& path) {
  try {
    const trace::Process writer = trace::read_process(path);
    // mpirun gives a rank on another machine only the variables that it is told to.
    return writer.run_start == join_run() || (writer.rank > 0 && writer.host != host_name());
  } catch (const CommandError&) {
    return false;
  }
}

// Empty if nothing is known to be wrong.
std::string why_unwritable(const std::string& path, bool is_whole) {
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  if (struct stat status{}; is_whole && stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) return "it is a folder";
    if (!S_ISREG(status.st_mode)) return "it is not a regular file";
    const Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (file < 0) return std::strerror(errno);
    return trace::holds_other_data(file) ? "it exists and is not a trace" : "";
  }
  if (path.size() - folder.size() > NAME_MAX) return std::strerror(ENAMETOOLONG);
  // Making a file is the only test that holds for root, and on every file system.
  std::string probe = folder + ".vramshim.XXXXXX";
  const int file = mkstemp(probe.data());
  if (file < 0) return fmt::format("{}: {}", folder, std::strerror(errno));
  close(file);
  unlink(probe.c_str());
  return "";
}

}  // namespace

TraceFiles::TraceFiles(std::string pattern) : pattern_(std::move(pattern)) {
  const Wildcards wildcards = wildcards_for(pattern_);
  const std::string problem = why_unwritable(wildcards.fixed_start, wildcards.is_fixed);
  if (!problem.empty()) {
    throw CommandError(fmt::format("cannot write the trace '{}': {}", pattern_, problem));
  }
  join_run();
  before_ = change_times();
}

std::map<std::string, Nanoseconds> TraceFiles::change_times() const {
  // A rank or a second process puts its tag before the extension.
  const std::string plain = wildcards_for(pattern_).glob;
  const size_t dot = plain.rfind('.');
  const size_t tag_at = dot != std::string::npos && dot > plain.rfind('/') + 1 ? dot : plain.size();

  std::map<std::string, Nanoseconds> times;
  for (const char* tag : {"", ".[0-9]*", ".rank[0-9]*"}) {
    glob_t found{};
    glob(std::string(plain).insert(tag_at, tag).c_str(), 0, nullptr, &found);
    for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) {
      if (struct stat status{}; stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        times[path] = to_nanoseconds(status.st_mtim);
      }
    }
    globfree(&found);
  }
  return times;
}

// Not by comparing with our own clock, which a file server does not share.
std::vector<std::string> TraceFiles::written() const {
  std::vector<std::string> paths;
  for (const auto& [path, time] : change_times()) {
    const auto old = before_.find(path);
    if ((old == before_.end() || old->second != time) && is_trace_of_this_run(path))
      paths.push_back(path);
  }
  return paths;
}

}  // namespace vramshim
