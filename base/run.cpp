#include "base/run.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "base/descriptor.h"
#include "base/errno_guard.h"

namespace vramshim {
namespace {

template <class Number>
std::optional<Number> number_from_environment(const char* variable) {
  const char* text = std::getenv(variable);
  Number number = 0;
  if (text == nullptr ||
      std::from_chars(text, text + std::strlen(text), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

// Scripts write -1 for "not distributed".
std::optional<int> rank_in(const char* variable) {
  const auto rank = number_from_environment<int>(variable);
  return rank >= 0 ? rank : std::nullopt;
}

}  // namespace

Nanoseconds join_run() {
  if (const auto start = number_from_environment<Nanoseconds>(run_start_variable)) return *start;
  const Nanoseconds start = now(CLOCK_REALTIME);
  setenv(run_start_variable, std::to_string(start).c_str(), 1);
  return start;
}

std::optional<int> launcher_rank() {
  // PyTorch's launchers come first, since Slurm or MPI may start one of them on each node. RANK
  // alone is too common a name to trust.
  if (const auto rank = rank_in("RANK"); rank && rank_in("LOCAL_RANK")) return rank;
  for (const char* variable :
       {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"}) {
    if (const auto rank = rank_in(variable)) return rank;
  }
  return std::nullopt;
}

bool any_variable_starts_with(std::initializer_list<std::string_view> names) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const auto is_start = [&](std::string_view name) {
      return **entry == name[0] && std::string_view(*entry).starts_with(name);
    };
    if (std::ranges::any_of(names, is_start)) return true;
  }
  return false;
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::vector<std::string> command_line() {
  const std::string packed = read_proc_file("/proc/self/cmdline");
  std::vector<std::string> arguments;
  for (size_t at = 0; at < packed.size(); at += arguments.back().size() + 1) {
    arguments.emplace_back(packed.c_str() + at);
  }
  return arguments;
}

// Not with iostreams, whose start-up every preloaded process would pay for.
ProcessIdentity this_process() { return {getpid(), launcher_rank(), command_line()}; }

std::string read_proc_file(const char* path) {
  const ErrnoGuard errno_guard;
  std::string content;
  const Descriptor file(open(path, O_RDONLY | O_CLOEXEC));
  if (file < 0) return content;
  std::array<char, 1024> buffer{};
  for (ssize_t count = 0; (count = read(file, buffer.data(), buffer.size())) > 0;) {
    content.append(buffer.data(), count);
  }
  return content;
}

}  // namespace vramshim
