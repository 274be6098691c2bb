// The flags of `vramshim top`, `limit`, `trim` and `metrics`.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/command.h"
#include "cli/group/commands.h"

namespace vramshim {

inline void add_optional_text(CLI::App& command, const std::string& names,
                              std::optional<std::string>& target, const std::string& type,
                              const std::string& help) {
  command
      .add_option_function<std::string>(
          names, [&target](const std::string& given) { target = given; }, help)
      ->type_name(type);
}

inline CLI::App& add_group_command(CLI::App& app, const std::string& name, const std::string& help,
                                   GroupChoice& choice, bool takes_one) {
  CLI::App& command = *app.add_subcommand(name, help);
  if (takes_one) {
    command
        .add_option_function<std::string>(
            "GROUP", [&choice](const std::string& given) { choice.groups = {given}; },
            "A name that vramshim top shows, or the path of a shared group")
        ->type_name("")
        ->required(name != "trim");  // which may have --all instead
  } else {
    command.add_option("GROUP", choice.groups, "Only these groups: names, or paths of shared ones")
        ->type_name("");
  }
  add_optional_text(command, "--user", choice.user, "USER",
                    "For root: whose processes and groups, by name or ID");
  return command;
}

inline void add_group_commands(CLI::App& app) {
  struct Given {
    TopOptions top;
    GroupChoice choice;
    std::vector<std::string> size;  // "8 GiB" may come as two words
    std::optional<std::string> device;
    std::optional<std::string> output;
    bool all = false;
  };
  const auto given = std::make_shared<Given>();

  CLI::App& top = add_group_command(app, "top", "Show who holds the memory of each GPU",
                                    given->top.choice, false);
  top.add_flag("--once", given->top.once, "Print once, even on a terminal");
  top.add_flag("--json", given->top.json, "Print once, as JSON");
  top.add_option("--interval", given->top.interval, "Time between updates (default: 1s)")
      ->type_name("TIME");
  top.footer(
      "It shows your own processes, and for root every user's. On a terminal the arrows scroll and "
      "q quits.\n"
      "Example: vramshim top --once");
  top.callback([=] { show_top(given->top); });

  CLI::App& limit =
      add_group_command(app, "limit", "Change a running group's cap", given->choice, true);
  limit.add_option("SIZE", given->size, "A size (8GiB), a share of the device (50%) or none")
      ->type_name("")
      ->required();
  add_optional_text(limit, "--device", given->device, "DEVICE",
                    "Only this device: its index or UUID, as vramshim top GROUP shows them");
  limit.footer(
      "A lower cap sheds idle blocks and refuses growth. It kills nothing.\n"
      "Example: vramshim limit run-python-4711 4GiB");
  limit.callback([=] {
    std::string size;
    for (const std::string& word : given->size) size += (size.empty() ? "" : " ") + word;
    set_limit(given->choice, size, given->device);
  });

  CLI::App& trim =
      add_group_command(app, "trim", "Empty the caches of running processes", given->choice, true);
  trim.add_flag("--all", given->all,
                "All your processes, in a group or not; for root, every user's");
  trim.footer("Example: vramshim trim --all");
  trim.callback([=] {
    if (given->all == !given->choice.groups.empty()) {
      throw CommandError("trim needs either a group or --all");
    }
    given->all ? trim_all_caches(given->choice) : trim_caches(given->choice);
  });

  CLI::App& metrics = add_group_command(app, "metrics", "Print what top shows as Prometheus text",
                                        given->choice, false);
  add_optional_text(metrics, "-o,--output", given->output, "FILE",
                    "Replace this file in one step, for node_exporter's textfile collector");
  metrics.footer("Example: vramshim metrics -o vramshim.prom");
  metrics.callback([=] { write_metrics(given->choice, given->output); });
}

}  // namespace vramshim
