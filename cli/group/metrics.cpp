#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "cli/command.h"
#include "cli/group/survey.h"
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

}  // namespace

void write_metrics(const GroupChoice& choice, const std::optional<std::string>& output) {
  if (output == "") throw CommandError("-o needs the name of a file");
  const Survey survey = survey_groups(choice);
  for (const GroupProblem& problem : survey.unreadable) tell_user(problem.message);
  for (const GroupProblem& problem : survey.absent) tell_user(problem.message);
  const std::string text = survey_metrics(survey);
  if (!output || output == "-" || output == "/dev/stdout") {
    std::fputs(text.c_str(), stdout);
    return;
  }
  // Renaming would replace a device or a link itself.
  if (struct stat status{}; lstat(output->c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw CommandError(fmt::format("cannot replace '{}': it is not a regular file", *output), 1);
  }
  refuse_to_replace_program(*output);
  if (const int error = replace_file(*output, text); error != 0) {
    throw CommandError(fmt::format("cannot write '{}': {}", *output, std::strerror(error)), 1);
  }
}

}  // namespace vramshim
