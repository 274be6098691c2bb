#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <sstream>
#include <system_error>

#include "base/knobs.h"
#include "cli/doctor/probe.h"
#include "cli/run/library.h"

namespace vramshim {
namespace {

// The user's knobs could replace a file, join a running job's group, or reserve half the device.
void forget_knobs() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with(knob_prefix) || text.starts_with(hami_variable)) {
      names.emplace_back(text.substr(0, text.find('=')));
    }
  }
  for (const std::string& name : names) unsetenv(name.c_str());
  // A job around the doctor, or the machine's policy, would put its own back.
  for (const char* knob : {"GROUP", "STATS", "TRACE", "RESERVE", "GROW", "SPILL", "CHECK"}) {
    setenv(knob_named(knob).variable().c_str(), "none", 1);
  }
  setenv("VRAMSHIM_RETRY", "0", 1);
}

[[noreturn]] void become_probe(const char* api, const std::optional<std::filesystem::path>& library,
                               int output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  forget_knobs();
  if (library) {
    setenv("VRAMSHIM_LIMIT", format_size(probe_cap).c_str(), 1);
    setenv("VRAMSHIM_DISABLE", "0", 1);
    preload_library(*library);
  } else {
    setenv("VRAMSHIM_DISABLE", "1", 1);  // in case the user preloads it everywhere
  }
  execl("/proc/self/exe", "vramshim", probe_subcommand, api, nullptr);
  std::perror("cannot start the test");
  _exit(1);
}

// False if the time runs out first.
bool read_to_end(int input, Nanoseconds timeout, std::string& text) {
  const Nanoseconds start = now();
  std::array<char, 4096> buffer{};
  for (Nanoseconds spent = 0; spent < timeout; spent = now() - start) {
    pollfd ready{input, POLLIN, 0};
    const auto wait = std::min<Nanoseconds>((timeout - spent) / millisecond + 1, 1000);
    if (poll(&ready, 1, static_cast<int>(wait)) <= 0) continue;
    const ssize_t count = read(input, buffer.data(), buffer.size());
    if (count <= 0) return true;
    text.append(buffer.data(), count);
  }
  return false;
}

// Gives the last line that is no fact: the vendor's or the loader's.
std::string read_facts(const std::string& output, ProbeResult& result) {
  std::string last_words;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    const size_t tab = line.find('\t', 1);
    if (line.starts_with('\t') && tab != std::string::npos) {
      result.facts.emplace(line.substr(1, tab - 1), line.substr(tab + 1));
    } else if (!line.empty() &&
               line.find("]:  ") == std::string::npos) {  // not a row under a message
      last_words = line.substr(0, 300);
    }
  }
  return last_words;
}

}  // namespace

ProbeResult run_probe(const char* api, const std::optional<std::filesystem::path>& library,
                      Nanoseconds timeout) {
  std::signal(SIGCHLD, SIG_DFL);  // a caller that ignores it would hide the child's status
  std::array<int, 2> ends{};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start the test");
  if (child == 0) become_probe(api, library, ends[1]);
  close(ends[1]);

  ProbeResult result;
  std::string output;
  result.timed_out = !read_to_end(ends[0], timeout, output);
  close(ends[0]);
  result.last_words = read_facts(output, result);
  int status = 0;
  if (result.timed_out) {
    kill(child, SIGKILL);  // and no wait: a process that is stuck in a driver may never end
    result.failure = fmt::format("no answer in {}", format_duration(timeout));
  } else if (waitpid(child, &status, 0) == child && WIFSIGNALED(status)) {
    result.failure = fmt::format("the test died ({})", strsignal(WTERMSIG(status)));
  } else if (status != 0) {
    result.failure = fmt::format("the test exited with {}", WEXITSTATUS(status));
  } else if (const auto failure = result.facts.find("failure"); failure != result.facts.end()) {
    result.failure = failure->second;
  }
  return result;
}

}  // namespace vramshim
