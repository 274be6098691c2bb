#include "cli/report/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>

#include "base/log.h"
#include "cli/command.h"
#include "cli/output_guard.h"
#include "tracker/trace/format.h"

namespace vramshim::report {
namespace {

enum class Content { trace, json, summary, other };

// A pipe can be read only once, so its name must do.
Content content_of(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return path.ends_with(".json") ? Content::json : Content::other;
  }
  std::string start(256, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  if (start.starts_with(trace::magic)) return Content::trace;
  if (start.starts_with("vramshim[")) return Content::summary;
  // An editor may have added a byte order mark.
  const size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  return first != std::string::npos && start[first] == '{' ? Content::json : Content::other;
}

CommandError file_error(std::string_view verb, const std::string& path, int error) {
  return CommandError(fmt::format("cannot {} '{}': {}", verb, path, std::strerror(error)));
}

}  // namespace

Inputs sort_inputs(const std::vector<std::string>& paths) {
  Inputs inputs;
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const std::string& path : paths) {
    struct stat status{};
    if ((path == "-" ? fstat(STDIN_FILENO, &status) : stat(path.c_str(), &status)) != 0)
      throw file_error("read", path, errno);
    if (S_ISDIR(status.st_mode)) {
      throw CommandError(fmt::format("'{}' is a folder: name the files in it", path));
    }
    if (!seen.emplace(status.st_dev, status.st_ino).second) continue;
    const Content content = content_of(path);
    if (content == Content::summary) {
      throw CommandError(fmt::format(
          "'{}' is a summary in words: for statistics, end VRAMSHIM_STATS in .json", path));
    }
    (content == Content::json ? inputs.statistics : inputs.traces).push_back(path);
  }
  return inputs;
}

bool is_same_file(const std::string& left, const std::string& right) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (left == right || fs::equivalent(left, right, error)) return true;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(left), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(right), error);
}

bool is_standard_output(const std::optional<std::string>& path) {
  return path == "-" || path == "/dev/stdout";
}

void check_output(std::string_view flag, const std::string& path,
                  const std::vector<std::string>& inputs) {
  if (path.empty()) throw CommandError(fmt::format("{} is empty: give a file to write", flag));
  if (is_standard_output(path)) return;
  // In `--html *.trace` the first trace is no input, but it is just as precious.
  const Content content = std::filesystem::exists(path) ? content_of(path) : Content::other;
  bool is_precious = content == Content::trace || content == Content::json;
  for (const std::string& input : inputs) is_precious = is_precious || is_same_file(path, input);
  if (is_precious) {
    throw CommandError(fmt::format(
        "{0} would overwrite '{1}': put the name of a file to write after {0}", flag, path));
  }
  refuse_to_replace_program(path);
  if (std::filesystem::is_directory(path)) throw file_error("write", path, EISDIR);
  const std::string folder = std::filesystem::absolute(path).parent_path();
  if (access(folder.c_str(), F_OK) != 0) throw file_error("write", path, errno);
}

void write_output(const std::string& path, std::string_view content) {
  if (is_standard_output(path)) return print_output(content);
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) throw file_error("write", path, errno);
  int error = write_whole(file, content);
  if (close(file) != 0 && error == 0) error = errno;
  if (error != 0) throw file_error("write", path, error);
}

void print_output(std::string_view content) {
  if (std::fwrite(content.data(), 1, content.size(), stdout) != content.size() ||
      std::fflush(stdout) != 0) {
    throw CommandError(fmt::format("cannot write the report: {}", std::strerror(errno)));
  }
}

}  // namespace vramshim::report
