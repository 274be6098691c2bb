#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "cli/command.h"
#include "cli/group/survey.h"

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
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || kind != std::string_view("dumb"));
}

size_t terminal_rows() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : 24;
}

// Members are left out before groups are.
std::string text_to_fit(const Survey& survey, size_t rows) {
  std::string ending;
  for (const std::string& message : problem_messages(survey)) {
    ending += printable(message) + "\n";
  }
  ending += "\nCtrl-C quits.\n";
  for (size_t members = rows;; --members) {
    std::string text = survey_text(survey, members) + ending;
    if (members == 0 || std::cmp_less(std::ranges::count(text, '\n'), rows)) return text;
  }
}

// It leaves the terminal's modes as they were, so no signal needs a handler.
void redraw(const Survey& survey) {
  size_t rows = terminal_rows();
  std::string frame = "\033[H\033[?7l";  // home, and cut long lines
  bool starts_line = true;
  for (const char letter : text_to_fit(survey, rows)) {
    if (starts_line) frame += "\033[K";
    starts_line = letter == '\n';
    if (starts_line && --rows == 0) break;
    frame += letter;
  }
  if (write_whole(STDOUT_FILENO, frame + "\033[J\033[?7h") != 0) {
    throw CommandError("the terminal is gone", 1);
  }
}

[[noreturn]] void watch(const GroupChoice& choice, Nanoseconds interval) {
  while (true) {
    redraw(survey_groups(choice));
    sleep_for(interval);
  }
}

}  // namespace

void show_top(const TopOptions& options) {
  const Nanoseconds interval = parse_interval(options.interval);
  const Survey survey = survey_groups(options.choice);
  // A group that ends while it is watched is no error, but a mistyped one is.
  const bool is_live = !options.json && !options.once && can_redraw() &&
                       (survey.absent.empty() || !survey.running.empty());
  if (is_live) watch(options.choice, interval);

  std::fputs((options.json ? survey_json(survey) : survey_text(survey)).c_str(), stdout);
  std::fflush(stdout);
  const std::vector<std::string> messages = problem_messages(survey);
  if (messages.empty()) return;
  for (size_t i = 0; i + 1 < messages.size(); ++i) tell_user(messages[i]);
  throw CommandError(messages.back(), 1);
}

}  // namespace vramshim
