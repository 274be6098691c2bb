// The vramshim command: its flags and help.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <map>

#include "base/knobs.h"
#include "base/text.h"
#include "cli/doctor/flags.h"
#include "cli/group/flags.h"
#include "cli/replay/flags.h"
#include "cli/report/flags.h"
#include "cli/run/launch.h"

namespace vramshim {
namespace {

constexpr const char* fast_help =
    "Same as --pool arena --async pool --free async; a flag beside it wins.\n"
    "Gives up: a free no longer waits for the device; memory cannot be shared by IPC;\n"
    "cudaMallocAsync memory ignores the vendor pool's settings and dies with its context;\n"
    "cached memory is returned only under pressure; a job may need more memory.";

std::string flag_for(const KnobSpec& knob) {
  std::string flag = "--" + lowercase(knob.name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

struct RunOptions {
  std::map<const KnobSpec*, std::optional<std::string>> values;
  bool fast = false;
  bool disable = false;
  std::vector<std::string> command;
};

void describe_run(CLI::App& run, RunOptions& options) {
  for (const KnobSpec& knob : knob_table()) {
    auto& value = options.values[&knob];
    const std::string help = fmt::format("{}.\nValues: {}", knob.meaning, knob.forms);
    const auto keep = [&value](const std::string& given) { value = given; };
    if (knob.name == "DISABLE") {
      run.add_flag(flag_for(knob), options.disable, std::string(knob.meaning));
    } else {
      run.add_option_function<std::string>(flag_for(knob), keep, help)
          ->type_name("VALUE")
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    }
  }
  run.add_flag("--fast", options.fast, fast_help);
  run.add_option("PROGRAM", options.command, "The program and its arguments, after --")
      ->type_name("");
  run.positionals_at_end();
  run.footer(
      "The first of each flag's values is its default.\n"
      "Each flag sets the VRAMSHIM_ variable of the same name, for the program and its children.\n"
      "Example: vramshim run --limit 8GiB -- python train.py");
}

void set_knobs(const CLI::App& run, const RunOptions& options) {
  if (options.fast) {
    setenv("VRAMSHIM_POOL", "arena", 1);
    setenv("VRAMSHIM_ASYNC", "pool", 1);
    setenv("VRAMSHIM_FREE", "async", 1);
  }
  if (run.count("--disable") > 0) setenv("VRAMSHIM_DISABLE", options.disable ? "1" : "0", 1);
  for (const auto& [knob, value] : options.values) {
    if (!value) continue;
    if (unwrapped(*value).empty()) {
      throw CommandError(fmt::format("{} is empty: give {}", flag_for(*knob), knob->forms));
    }
    setenv(knob->variable().c_str(), value->c_str(), 1);
  }
}

int run_command_line(int argc, char** argv) {
  CLI::App app(
      "A pool, a cap and statistics for the GPU memory of unmodified CUDA and HIP programs.",
      "vramshim");
  CLI::App& run = *app.add_subcommand("run", "Run a program under vramshim");
  for (CLI::App* command : {&app, &run}) {
    command->set_version_flag("--version", "vramshim " VRAMSHIM_VERSION);
  }
  app.require_subcommand(1);
  RunOptions options;
  describe_run(run, options);
  add_report_command(app);
  add_replay_command(app);
  add_group_commands(app);
  add_doctor_command(app);

  // What follows "--" is the program's, whatever it looks like.
  char** end = argv + argc;
  char** separator = std::find(argv, end, std::string_view("--"));
  try {
    app.parse(static_cast<int>(separator - argv), argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    if (!run) throw CommandError(fmt::format("{}; see vramshim --help", error.what()));
    throw CommandError(fmt::format("{}; see vramshim run --help", error.what()));
  }
  if (!run) return 0;
  if (separator != end) {
    options.command.insert(options.command.end(), separator + (options.command.empty() ? 1 : 0),
                           end);
  }
  if (options.command.empty()) throw CommandError("no program: vramshim run [flags] -- PROGRAM");
  set_knobs(run, options);
  launch(options.command);
}

}  // namespace
}  // namespace vramshim

int main(int argc, char** argv) {
  try {
    return vramshim::run_command_line(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "vramshim: %s\n", vramshim::printable(error.what()).c_str());
    const auto* known = dynamic_cast<const vramshim::CommandError*>(&error);
    return known != nullptr ? known->exit_code : 1;
  }
}
