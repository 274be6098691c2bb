#pragma once

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/replay/replay.h"

namespace vramshim {

inline void add_replay_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand(
      "replay", "Run a trace through the pool: the smallest cap that fits, and the best knobs");
  const auto options = std::make_shared<replay::Options>();
  command
      .add_option("TRACE", options->traces,
                  "From vramshim record; those of one job are replayed together")
      ->type_name("")
      ->required();
  command
      .add_option_function<std::string>(
          "--limit", [options](const std::string& given) { options->limit = given; },
          "Compare the settings under this cap, not the recorded one.\n"
          "Values: as for vramshim run --limit")
      ->type_name("VALUE");
  command.footer("Example: vramshim replay --limit 8GiB vramshim.4711.trace");
  command.callback([options] { replay::run(*options); });
}

}  // namespace vramshim
