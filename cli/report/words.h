// Wording and order that the reports of traces and of statistics share.
#pragma once

#include <fmt/core.h>

#include <map>
#include <string>
#include <vector>

#include "base/wording.h"
#include "cli/trace/reader.h"

namespace vramshim::report {

// Text for a terminal, built a line at a time so that no name can break a line or hold a command.
class Lines {
 public:
  template <typename... Values>
  void add(fmt::format_string<Values...> format, Values&&... values) {
    add_line(fmt::format(format, std::forward<Values>(values)...));
  }
  void gap() { add_line(""); }

  // The first frame follows the figures, and its callers stand under it.
  void add_stack(const std::string& figures, std::span<const std::string> frames);

  // The first row is the heading. The first `left` columns are words, and the rest figures.
  void add_table(const std::vector<std::vector<std::string>>& rows, size_t left);

  const std::string& text() const { return text_; }

 private:
  void add_line(std::string_view line);

  std::string text_;
};

std::string command_phrase(const std::vector<std::string>& command);

// Adds the sentence, with the first few names in it, unless there are none.
void add_note(std::vector<std::string>& notes, fmt::format_string<std::string> sentence,
              const std::vector<std::string>& names);

// The worst memory has the lowest.
inline auto badness(uint64_t refusals, bool is_pinned, uint64_t peak) {
  return std::tuple(refusals == 0, is_pinned, ~peak);
}

// Gives each the shortest label that tells it from the others.
template <typename Process>
void label_processes(std::vector<Process>& processes) {
  std::map<int, int> sharers;
  for (const Process& process : processes) {
    if (process.rank) ++sharers[*process.rank];
  }
  for (Process& process : processes) {
    const std::string pid = fmt::format("pid {}", process.pid);
    process.label = process.rank ? fmt::format("rank {}", *process.rank) : pid;
    if (process.rank && sharers[*process.rank] > 1) process.label += ", " + pid;
  }
}

// "rank 3 (pid 1234 on host)", or "pid 1234 on host".
std::string process_phrase(const trace::Process& process);

}  // namespace vramshim::report
