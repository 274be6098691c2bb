// Reads the outline of the command line from its parser, and adds what is written from it: --help,
// `vramshim completion`, and `vramshim manual`, which the build runs.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>
#include <memory>

#include "cli/command.h"
#include "cli/manual/outline.h"
#include "cli/manual/tasks.h"

namespace vramshim::manual {

inline Parameter describe(const CLI::Option& option) {
  Parameter parameter;
  for (const std::string& name : option.get_snames()) parameter.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) parameter.names.push_back("--" + name);
  if (!option.nonpositional()) {
    parameter.value = option.get_name(true);
  } else if (option.get_items_expected_max() > 0) {
    parameter.value = option.get_type_name();
  }
  parameter.meaning = option.get_description();
  if (std::ranges::count(tasks, option.get_group(), &Task::title) != 0) {
    parameter.task = option.get_group();
  }
  parameter.is_required = option.get_required();
  parameter.repeats = option.get_items_expected_max() > 1;
  classify(parameter);
  return parameter;
}

inline Command describe(const CLI::App& app) {
  Command command;
  command.name = app.get_name();
  command.summary = app.get_description();
  std::multimap<size_t, Parameter> flags_by_place;
  for (const CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr() || option == app.get_version_ptr()) continue;
    if (option->get_group().empty()) continue;  // hidden
    const Parameter parameter = describe(*option);
    if (option->nonpositional()) {
      flags_by_place.emplace(parameter.task.empty() ? 0 : 1 + place_of(parameter.names.back()),
                             parameter);
    } else {
      command.arguments.push_back(parameter);
    }
  }
  for (const auto& [place, flag] : flags_by_place) command.flags.push_back(flag);
  read_footer(command, app.get_footer());
  return command;
}

inline Outline outline_of(const CLI::App& app) {
  Outline outline{app.get_description(), {}};
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!command->get_group().empty()) outline.commands.push_back(describe(*command));
  }
  return outline;
}

inline std::string completion(const CLI::App& app, const std::string& shell) {
  const std::string name = shell.substr(shell.rfind('/') + 1);  // as in $SHELL
  if (name == "bash") return bash_completion(outline_of(app));
  if (name == "zsh") return zsh_completion(outline_of(app));
  if (name == "fish") return fish_completion(outline_of(app));
  throw CommandError("there is no completion for '" + shell + "': give bash, zsh or fish");
}

}  // namespace vramshim::manual

namespace vramshim {

// Call it before any subcommand is added, since they inherit it.
inline void use_own_help(CLI::App& app) {
  app.formatter_fn([](const CLI::App* asked, const std::string&, CLI::AppFormatMode) {
    return asked->get_parent() == nullptr ? manual::overview_help(manual::outline_of(*asked))
                                          : manual::command_help(manual::describe(*asked));
  });
}

inline void add_manual_commands(CLI::App& app) {
  const auto shell = std::make_shared<std::string>();
  CLI::App& completion =
      *app.add_subcommand("completion", "Print a script that completes commands and flags");
  completion.add_option("SHELL", *shell, "bash, zsh or fish")->required();
  completion.footer(
      "Example: source <(vramshim completion bash)\n"
      "Example: vramshim completion fish | source");
  completion.callback(
      [&app, shell] { std::fputs(manual::completion(app, *shell).c_str(), stdout); });

  app.add_subcommand("manual")->group("")->callback(
      [&app] { std::fputs(manual::man_page(manual::outline_of(app)).c_str(), stdout); });
}

}  // namespace vramshim
