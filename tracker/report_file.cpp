#include "tracker/report_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>

#include "base/descriptor.h"
#include "base/errno_guard.h"
#include "base/log.h"
#include "base/run.h"

namespace vramshim {
namespace {

std::string expand(std::string_view pattern, int pid, int rank) {
  std::string path;
  while (!pattern.empty()) {
    size_t consumed = 2;
    if (pattern.starts_with("%p")) {
      path += std::to_string(pid);
    } else if (pattern.starts_with("%h")) {
      path += host_name();
    } else if (pattern.starts_with("%r")) {
      path += std::to_string(rank);
    } else {
      path += pattern.front();
      consumed = pattern.starts_with("%%") ? 2 : 1;
    }
    pattern.remove_prefix(consumed);
  }
  return path;
}

// "out/stats.json" becomes "out/stats.TAG.json".
std::string tagged(std::string path, const std::string& tag) {
  const size_t name = path.rfind('/') + 1;
  const size_t dot = path.rfind('.');
  return path.insert(dot != std::string::npos && dot > name ? dot : path.size(), "." + tag);
}

int replace_content(const ReportFile& place, int file, std::string_view content) {
  if (const int error = place.take_over(file)) return error;
  const int error = write_whole(file, content);
  ReportFile::stamp(file);
  return error;
}

int write_to(const ReportFile& place, const std::string& path, std::string_view content) {
  // Opened anew, a redirected stream would have its own position, and later output would cover
  // ours.
  if (const auto inherited = ReportFile::descriptor_named(path)) {
    return write_whole(*inherited, content);
  }
  const ErrnoGuard errno_guard;
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0666));
  if (file < 0) return errno;
  const int error = ReportFile::is_stream(path) ? write_whole(file, content)
                                                : replace_content(place, file, content);
  return close(file.release()) != 0 && error == 0 ? errno : error;
}

}  // namespace

bool ReportFile::write(std::string_view content) const {
  const auto [path, error] =
      find_free_name([&](const std::string& name) { return write_to(*this, name, content); });
  if (error != 0) log(LogLevel::warn, "cannot write '{}': {}", path, std::strerror(error));
  return error == 0;
}

ReportFile::Outcome ReportFile::find_free_name(FunctionRef<int(const std::string&)> use) const {
  const int pid = writer != nullptr ? writer->pid : getpid();
  const int rank = (writer != nullptr ? writer->rank : launcher_rank()).value_or(0);
  std::string path = (pattern.starts_with('/') ? "" : folder + "/") + expand(pattern, pid, rank);
  const bool names_process =
      pattern.find("%p") != std::string::npos || pattern.find("%r") != std::string::npos;
  if (rank != 0 && !names_process && !is_stream(path)) {
    path = tagged(path, fmt::format("rank{}", rank));
  }

  int error = use(path);
  // More than once only where processes in several containers share a PID.
  for (int tries = 0; error == EEXIST && tries < 16; ++tries) {
    path = tagged(path, std::to_string(pid));
    error = use(path);
  }
  return {path, error};
}

int ReportFile::take_over(int file) const {
  if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return EEXIST;
  struct stat status{};
  if (fstat(file, &status) != 0) return errno;
  if (status.st_size > 0 && to_nanoseconds(status.st_mtim) >= run_start) return EEXIST;
  return ftruncate(file, 0) == 0 ? 0 : errno;
}

// The file system's own clock is too coarse to tell one short run from the next.
void ReportFile::stamp(int file) {
  const timespec time = to_timespec(now(CLOCK_REALTIME));
  futimens(file, std::array{time, time}.data());
}

std::optional<int> ReportFile::descriptor_named(std::string_view path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  const size_t name = path.rfind('/') + 1;
  const std::string_view folder = path.substr(0, name);
  if (folder != "/dev/fd/" && folder != "/proc/self/fd/") return std::nullopt;
  int number = -1;
  const bool is_number = std::from_chars(path.begin() + name, path.end(), number).ptr == path.end();
  return is_number && number >= 0 ? std::optional(number) : std::nullopt;
}

// /dev/stdout may lead to a regular file that holds the program's own output.
bool ReportFile::is_stream(const std::string& path) {
  struct stat status{};
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/") ||
         (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
}

}  // namespace vramshim
