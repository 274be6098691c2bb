#pragma once

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/doctor/doctor.h"
#include "cli/doctor/probe.h"

namespace vramshim {

inline void add_doctor_command(CLI::App& app) {
  auto options = std::make_shared<DoctorOptions>();
  CLI::App& command =
      *app.add_subcommand("doctor", "Check that vramshim works here, and for a program");
  command.add_option("--timeout", options->timeout, "How long to wait for a driver (30s)")
      ->type_name("DURATION");
  command.add_option("--user", options->user, "Show the policy for just this user")
      ->type_name("USER");
  command.add_option("PROGRAM", options->command, "A program to examine; it is not run")
      ->type_name("");
  command.positionals_at_end();
  command.footer(
      "Exits with 0 if a test allocation was intercepted and all is well, 1 if there is a "
      "problem, and 3 if there is no problem but no GPU to test on.\n"
      "Example: VRAMSHIM_LIMIT=8GiB vramshim doctor python");
  command.callback([options] { run_doctor(*options); });

  // The child in which the doctor touches a driver.
  auto api = std::make_shared<std::string>();
  CLI::App& child = *app.add_subcommand(probe_subcommand)->group("");
  child.add_option("API", *api)->required();
  child.callback([api] { probe(*api); });
}

}  // namespace vramshim
