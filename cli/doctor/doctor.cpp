#include "cli/doctor/doctor.h"

#include <unistd.h>

#include <cstdlib>

#include "base/policy/unix_user.h"
#include "base/process_knobs.h"
#include "base/wording.h"
#include "cli/command.h"
#include "cli/doctor/checks.h"

namespace vramshim {
namespace {

enum Verdict { healthy = 0, has_problems = 1, has_no_gpu = 3 };

Verdict conclude(int problems, bool intercepted) {
  if (problems > 0) {
    fmt::print("\nFound {}.\n", counted(problems, "problem"));
    return has_problems;
  }
  fmt::print("\nFound no problem{}.\n", intercepted ? "" : ", but no GPU to test on");
  return intercepted ? healthy : has_no_gpu;
}

}  // namespace

void run_doctor(const DoctorOptions& options) {
  const auto timeout = parse_duration(options.timeout);
  if (!timeout || *timeout == 0) {
    throw CommandError(
        fmt::format("--timeout '{}' is not valid: give a duration (30s)", options.timeout));
  }
  const auto program = options.command.empty() ? std::nullopt : find_program(options.command[0]);
  if (!program && !options.command.empty()) {
    throw CommandError(fmt::format("there is no program '{}'", options.command[0]));
  }
  const auto user = options.user.empty() ? std::nullopt : user_id(options.user);
  if (!user && !options.user.empty()) {
    throw CommandError(fmt::format("there is no user '{}'", options.user));
  }

  Findings findings;
  const KnobReading reading = read_process_knobs();
  const auto library = check_library(findings);
  check_policy(findings, user);
  check_knobs(findings, reading);
  const bool intercepted = check_vendors(findings, library, reading.knobs.limit, *timeout);
  check_system(findings, reading.knobs);
  check_preloads(findings, library);
  if (program) check_program(findings, *program);
  std::exit(conclude(findings.problems(), intercepted));
}

}  // namespace vramshim
