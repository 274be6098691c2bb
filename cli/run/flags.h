// The flags of `vramshim run`, `record` and `check`.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/manual/tasks.h"
#include "cli/run/run.h"

namespace vramshim {

// What follows "--" is the program's, whatever it looks like, so the parser must not see it.
inline std::vector<std::string> take_program(std::vector<std::string>& words) {
  if (words.empty() || !manual::is_launcher(words.front())) return {};
  const auto separator = std::ranges::find(words, "--");
  std::vector<std::string> taken(separator, words.end());
  words.erase(separator, words.end());
  return taken;
}

inline void add_knob_flags(CLI::App& command, RunOptions& options) {
  std::vector<CLI::Option*> added;
  for (const KnobSpec& knob : knob_table()) {
    const std::string meaning(knob.meaning);
    const auto switch_it = [&](int64_t count) { options.knobs[knob.name] = count > 0 ? "1" : "0"; };
    const auto set_it = [&](const std::string& given) { options.knobs[knob.name] = given; };
    CLI::Option* option =
        knob.name == "DISABLE"
            ? command.add_flag_function(knob.flag(), switch_it, meaning)
            : command.add_option_function<std::string>(
                  knob.flag(), set_it, meaning + ".\nValues: " + std::string(knob.forms));
    added.push_back(option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast));
  }
  added.push_back(command
                      .add_flag("--per-process", options.per_process,
                                "Give each process a cap of its own. Otherwise the program and its "
                                "children share the cap of --limit. Not with --group")
                      ->excludes("--group"));
  added.push_back(command.add_flag(
      "--fast", options.fast,
      "The fastest settings: --pool arena --async pool --free async. Each of those flags can "
      "override it.\n"
      "Gives up: a free no longer waits for the device; memory cannot be shared by IPC; "
      "cudaMallocAsync memory ignores the vendor pool's settings and dies with its context; "
      "one live piece keeps its whole chunk, so a job may need more memory"));
  for (CLI::Option* option : added) {
    const std::string flag = option->get_name();
    const manual::Placement placement = manual::placement_of(flag);
    option->group(std::string(placement.task))->type_name(std::string(placement.value));
  }
}

inline void describe_launch(CLI::App& command, const std::shared_ptr<RunOptions>& options,
                            const std::vector<std::string>& taken, void (*act)(RunOptions),
                            const std::string& footer) {
  command.set_version_flag("--version", "vramshim " VRAMSHIM_VERSION);
  add_knob_flags(command, *options);
  command.add_option("PROGRAM", options->command, "The program and its arguments, after --");
  command.positionals_at_end();
  command.footer(footer);
  command.callback([=, name = command.get_name()] {
    std::vector<std::string>& words = options->command;
    // After the program's name, "--" is one of its arguments.
    if (!taken.empty())
      words.insert(words.end(), taken.begin() + (words.empty() ? 1 : 0), taken.end());
    if (words.empty()) throw CommandError("no program: vramshim " + name + " [flags] -- PROGRAM");
    act(*options);
  });
}

inline void add_run_commands(CLI::App& app, const std::vector<std::string>& taken) {
  const auto options = std::make_shared<RunOptions>();
  describe_launch(
      *app.add_subcommand("run", "Run a program under vramshim"), options, taken, run_program,
      "The first of each flag's values is its default.\n"
      "A flag with values sets a variable for the program and its children: --host-limit "
      "sets VRAMSHIM_HOST_LIMIT.\n"
      "vramshim record says more about a leak, and vramshim check about a bug.");
  const std::string flags_of_run = "All the flags of run work here too: see vramshim run --help.\n";

  CLI::App& record =
      *app.add_subcommand("record", "Run a program, and record who allocates what for a report");
  record
      .add_option_function<std::string>(
          "-o,--output", [=](const std::string& given) { options->output = given; },
          "The trace (default: vramshim.PID.trace). Children and ranks write beside it")
      ->type_name("FILE");
  record.add_flag("--keep-caches", options->keep_caches,
                  "Leave JAX's and numba's caches on: faster, but a stack then names whoever\n"
                  "grew the cache. PyTorch's is always left on");
  describe_launch(record, options, taken, record_program,
                  flags_of_run + "Example: vramshim record -- python train.py");
  record.get_option("--output")->excludes("--trace");

  CLI::App& check = *app.add_subcommand(
      "check", "Run a program, and find overruns, writes after a free and bad frees");
  check.add_flag("--leaks", options->leaks, "Also report what was never freed");
  check.add_option("--json", options->json, "Write the faults of the whole job here")
      ->type_name("FILE");
  check
      .add_option("--suppress", options->suppressions,
                  "Patterns, one a line, for sites whose faults are left out")
      ->type_name("FILE")
      ->allow_extra_args(false);
  check.add_flag("--keep-caches", options->keep_caches,
                 "Leave PyTorch's, JAX's and numba's caches on, as PyTorch's graphs need. Faults\n"
                 "inside those caches are then not found");
  describe_launch(check, options, taken, check_program,
                  flags_of_run + "Example: vramshim check --leaks -- ctest");
}

}  // namespace vramshim
