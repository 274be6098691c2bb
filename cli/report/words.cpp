#include "cli/report/words.h"

#include <algorithm>

#include "base/text.h"

namespace vramshim::report {

void Lines::add_line(std::string_view line) {
  text_ += printable(line.substr(0, line.find_last_not_of(' ') + 1));
  text_ += '\n';
}

void Lines::add_stack(const std::string& figures, std::span<const std::string> frames) {
  add("{}  {}", figures, frames.front());
  for (const std::string& caller : frames.subspan(1))
    add("{}    from {}", std::string(figures.size(), ' '), caller);
}

void Lines::add_table(const std::vector<std::vector<std::string>>& rows, size_t left) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      const std::string padding(widths[column] - row[column].size(), ' ');
      line += "  " + (column < left ? row[column] + padding : padding + row[column]);
    }
    add_line(line);
  }
}

std::string command_phrase(const std::vector<std::string>& command) {
  constexpr size_t longest = 200;
  std::string phrase;
  for (const std::string& word : command) {
    if (!phrase.empty() && phrase.size() + word.size() > longest) return phrase + " ...";
    phrase += (phrase.empty() ? "" : " ") + word;
  }
  return phrase;
}

void add_note(std::vector<std::string>& notes, fmt::format_string<std::string> sentence,
              const std::vector<std::string>& names) {
  if (names.empty()) return;
  const size_t named = std::min<size_t>(names.size(), 4);
  std::string list = joined(std::span(names).first(named), ", ");
  if (named < names.size()) list += fmt::format(" and {} more", names.size() - named);
  notes.push_back(fmt::format(sentence, std::move(list)));
}

std::string process_phrase(const trace::Process& process) {
  std::string place = fmt::format("pid {} on {}", process.pid, process.host);
  return process.rank ? fmt::format("rank {} ({})", *process.rank, place) : place;
}

}  // namespace vramshim::report
