// The vramshim command: the list of its subcommands.
#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/text.h"
#include "cli/command.h"
#include "cli/doctor/flags.h"
#include "cli/group/flags.h"
#include "cli/manual/flags.h"
#include "cli/replay/flags.h"
#include "cli/report/flags.h"
#include "cli/run/flags.h"

namespace vramshim {
namespace {

std::string usage_error(CLI::App& app, const CLI::ParseError& error, const std::string& first) {
  if (const auto chosen = app.get_subcommands(); !chosen.empty()) {
    return fmt::format("{}; see vramshim {} --help", error.what(), chosen.front()->get_name());
  }
  if (first.starts_with("-")) {
    return fmt::format("'{}' belongs after the command, as in vramshim run --limit 8GiB -- ./app",
                       first);
  }
  std::string names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_group().empty()) continue;  // hidden
    names += (names.empty() ? "" : ", ") + command->get_name();
  }
  return fmt::format("{}: give one of {}; see vramshim --help",
                     first.empty() ? "no command" : "'" + first + "' is not a command", names);
}

int run_command_line(std::vector<std::string> words) {
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  CLI::App app(
      "A pool, a cap and statistics for the GPU memory of unmodified CUDA and HIP programs.",
      "vramshim");
  app.set_version_flag("--version", "vramshim " VRAMSHIM_VERSION);
  use_own_help(app);
  add_run_commands(app, take_program(words));
  add_report_command(app);
  add_diff_command(app);
  add_replay_command(app);
  add_group_commands(app);
  add_doctor_command(app);
  add_manual_commands(app);
  app.require_subcommand(1);

  try {
    app.parse(std::vector(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw CommandError(usage_error(app, error, words.empty() ? "" : words.front()));
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw CommandError("cannot write to standard output", 1);
  }
  return 0;
}

}  // namespace
}  // namespace vramshim

int main(int argc, char** argv) {
  try {
    return vramshim::run_command_line({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "vramshim: %s\n", vramshim::printable(error.what()).c_str());
    const auto* known = dynamic_cast<const vramshim::CommandError*>(&error);
    return known != nullptr ? known->exit_code : 1;
  }
}
