#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <sstream>

#include "cli/command.h"
#include "cli/group/columns.h"
#include "cli/group/machine.h"
#include "cli/group/pager.h"

namespace vramshim {
namespace {

Nanoseconds parse_interval(const std::string& text) {
  auto interval = parse_duration(text);
  if (!interval) interval = parse_duration(text + "s");  // as top and watch read a bare number
  if (interval < 10 * millisecond) {
    throw CommandError(
        fmt::format("--interval '{}' is not valid: give 10ms or more (500ms, 2s)", text));
  }
  return *interval;
}

std::vector<std::string> problem_messages(const Survey& survey) {
  std::vector<std::string> messages;
  for (const auto* problems : {&survey.unreadable, &survey.absent}) {
    for (const GroupProblem& problem : *problems) messages.push_back(problem.message);
  }
  return messages;
}

bool can_redraw() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && kind != nullptr && kind != std::string_view("dumb");
}

size_t output_columns() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// Groups that are named are shown in detail, in the place of the rest.
std::string top_text(const Machine& machine, const GroupChoice& choice) {
  return choice.groups.empty() ? machine_text(machine) : survey_text(machine.groups);
}

std::string live_text(const GroupChoice& choice) {
  const Machine machine = survey_machine(choice);
  std::string text = top_text(machine, choice);
  for (const std::string& message : problem_messages(machine.groups)) {
    text += "\n" + printable(message) + "\n";
  }
  return text;
}

void print_to_fit(const std::string& text) {
  const size_t width = output_columns();
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) std::puts(cut_to(line, width).c_str());
}

}  // namespace

void show_top(const TopOptions& options) {
  const Nanoseconds interval = parse_interval(options.interval);
  // All our text is UTF-8, which a cron job's or a container's locale may not read.
  if (std::setlocale(LC_CTYPE, "") == nullptr || MB_CUR_MAX == 1)
    std::setlocale(LC_CTYPE, "C.UTF-8");
  const Machine machine = survey_machine(options.choice);
  const Survey& groups = machine.groups;
  // A group that ends while it is watched is no error, but a mistyped one is.
  if (!options.json && !options.once && can_redraw() &&
      (groups.absent.empty() || !groups.running.empty())) {
    if (page_live([&] { return live_text(options.choice); }, interval)) return;
    tell_user(fmt::format("the terminal '{}' is not in terminfo, so this is printed once",
                          std::getenv("TERM")));
  }

  if (options.json) {
    std::fputs(machine_json(machine).c_str(), stdout);
  } else if (!options.choice.groups.empty() && isatty(STDOUT_FILENO) == 0) {
    std::fputs(survey_text(groups).c_str(), stdout);
  } else {
    print_to_fit(top_text(machine, options.choice));
  }
  std::fflush(stdout);
  const std::vector<std::string> messages = problem_messages(groups);
  if (messages.empty()) return;
  for (size_t i = 0; i + 1 < messages.size(); ++i) tell_user(messages[i]);
  throw CommandError(messages.back(), 1);
}

}  // namespace vramshim
