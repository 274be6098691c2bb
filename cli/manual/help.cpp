// The text of --help, for a terminal of 80 columns.
#include <fmt/core.h>

#include <sstream>

#include "cli/manual/outline.h"
#include "cli/manual/tasks.h"

namespace vramshim::manual {
namespace {

constexpr size_t help_width = 79;
constexpr size_t command_column = 14;
constexpr size_t flag_column = 22;

// `lead` begins the first line, or has a line to itself if it reaches `column`.
std::string wrapped(const std::string& text, const std::string& lead = "", size_t column = 0) {
  const bool lead_is_long = !lead.empty() && lead.size() + 2 > column;
  std::string result = lead_is_long ? lead + "\n" : "";
  std::string line = lead_is_long ? "" : lead;
  const auto end_line = [&] {
    result += line + "\n";
    line.clear();
  };
  for (const std::string& paragraph : paragraphs(text)) {
    std::istringstream words(paragraph);
    for (std::string word; words >> word; line += word) {
      if (line.size() > column && line.size() + 1 + word.size() > help_width) end_line();
      line.resize(line.size() > column ? line.size() + 1 : column, ' ');
    }
    end_line();
  }
  if (!line.empty()) end_line();
  return result;
}

std::string row(const Parameter& parameter) {
  return wrapped(parameter.meaning, "  " + parameter.term(), flag_column);
}

std::string rows_for_task(const Command& command, std::string_view task) {
  std::string rows;
  for (const Parameter& flag : command.flags) {
    if (flag.task == task) rows += row(flag);
  }
  return rows;
}

}  // namespace

std::string overview_help(const Outline& outline) {
  std::string text = wrapped(outline.summary) + "\nUsage: vramshim COMMAND [FLAGS]\n\nCommands:\n";
  for (const Command& command : outline.commands) {
    text += wrapped(command.summary, "  " + command.name, command_column);
  }
  return text + R"(
Examples:
  vramshim run --limit 8GiB -- python train.py
  vramshim record -o train.trace -- python train.py
  vramshim report train.trace

vramshim COMMAND --help lists its flags. vramshim --version prints the version.
)";
}

std::string command_help(const Command& command) {
  std::string text = fmt::format("{}\nUsage: {}\n", wrapped(command.summary), command.usage());
  std::string rows;
  if (!is_launcher(command.name)) {
    for (const Parameter& argument : command.arguments) rows += row(argument);
  }
  rows += rows_for_task(command, "");
  if (!rows.empty()) text += "\n" + rows;

  if (command.name == "run") {
    for (const Task& task : tasks) {
      text += fmt::format("\n{}:  {}\n{}", task.title, task.example,
                          rows_for_task(command, task.title));
    }
  }
  if (!command.notes.empty()) text += "\n";
  for (const std::string& note : command.notes) text += wrapped(note);
  if (!command.examples.empty()) {
    text += command.examples.size() == 1 ? "\nExample:\n" : "\nExamples:\n";
  }
  for (const std::string& example : command.examples) text += "  " + example + "\n";
  return text;
}

}  // namespace vramshim::manual
