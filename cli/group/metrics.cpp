#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "cli/command.h"
#include "cli/group/choice.h"
#include "cli/group/kept_tallies.h"
#include "cli/group/machine.h"
#include "cli/output_guard.h"

namespace vramshim {
namespace {

// A reader sees the old content or the new. Returns 0 or an errno value.
int replace_file(const std::string& path, const std::string& content) {
  std::string draft = path + ".XXXXXX";  // the collector reads only *.prom
  const int file = mkstemp(draft.data());
  if (file < 0) return errno;
  const mode_t mask = umask(0);
  umask(mask);
  fchmod(file, 0666 & ~mask);  // the collector is another user
  int error = write_whole(file, content);
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

void tell_of_problems(const Survey& survey) {
  for (const GroupProblem& problem : survey.unreadable) tell_user(problem.message);
  for (const GroupProblem& problem : survey.absent) tell_user(problem.message);
}

// Named groups and one user's figures come alone, so that such a file repeats no device's series.
// `last` is the file that this text will replace, if any.
std::string metrics_text(const GroupChoice& choice, std::istream* last) {
  if (!choice.groups.empty()) {
    const Survey survey = survey_groups(choice);
    tell_of_problems(survey);
    return survey_metrics(survey);
  }
  const Machine machine = survey_machine(choice);
  tell_of_problems(machine.groups);
  std::vector<Tally> tallies = tally_boards(machine.boards);
  if (last != nullptr) tallies = carried_on(tallies_in_comments(*last), tallies);
  if (const auto user = chosen_user(choice); user && choice.user) {
    std::erase_if(tallies, [&](const Tally& tally) { return tally.user != *user; });
  }
  return machine_metrics(machine, tallies, !choice.user) + survey_metrics(machine.groups) +
         (last != nullptr ? tallies_as_comments(tallies) : "");
}

}  // namespace

void write_metrics(const GroupChoice& choice, const std::optional<std::string>& output) {
  if (output == "") throw CommandError("-o needs the name of a file");
  if (!output || output == "-" || output == "/dev/stdout") {
    std::fputs(metrics_text(choice, nullptr).c_str(), stdout);
    return;
  }
  // Renaming would replace a device or a link itself.
  if (struct stat status{}; lstat(output->c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw CommandError(fmt::format("cannot replace '{}': it is not a regular file", *output), 1);
  }
  refuse_to_replace_program(*output);
  std::ifstream last(*output);
  if (const int error = replace_file(*output, metrics_text(choice, &last)); error != 0) {
    throw CommandError(fmt::format("cannot write '{}': {}", *output, std::strerror(error)), 1);
  }
}

}  // namespace vramshim
