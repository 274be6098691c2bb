// The flags of `vramshim report` and `vramshim diff`.
#pragma once

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/report/diff/diff.h"
#include "cli/report/report.h"

namespace vramshim {

inline void add_shared_report_flags(CLI::App& command, report::SharedOptions& options) {
  command.add_option("--top", options.top, "Rows in each list, or 'all' (default: 5)")
      ->type_name("N");
  command
      .add_option("--depth", options.depth,
                  "Frames for each site, or 'all' (default: 3, and those where large callers part)")
      ->type_name("N");
  command.add_flag("--libraries", options.libraries,
                   "Show the frames inside libraries, Python packages and system headers too");
  command
      .add_option("--binaries", options.binary_folders,
                  "Search this folder too for the program's binaries and their debug files")
      ->type_name("FOLDER")
      ->allow_extra_args(false);
  command
      .add_option("--suppress", options.suppressions,
                  "Patterns, one a line, for sites whose leaks and growth are left out")
      ->type_name("FILE")
      ->allow_extra_args(false);
  command.add_option("--html", options.html, "Also write a page that works offline")
      ->type_name("FILE");
}

inline void add_report_command(CLI::App& app) {
  const auto options = std::make_shared<report::Options>();
  CLI::App& command = *app.add_subcommand(
      "report", "Say who held memory at the peak, at the failure and at exit, and what grew");
  command
      .add_option("FILE", options->inputs,
                  "Traces or statistics files, of one process or many. - reads a trace from a pipe")
      ->type_name("");
  command
      .add_option("--from", options->from,
                  "Begin at this time: 10s or 2min after the start, or 14:05")
      ->type_name("TIME");
  command.add_option("--to", options->to, "End at this time")->type_name("TIME");
  add_shared_report_flags(command, *options);
  command.add_option("--pprof", options->pprof, "Also write a profile for `go tool pprof`")
      ->type_name("FILE");
  command
      .add_option("--perfetto", options->perfetto, "Also write counters and phases for Perfetto")
      ->type_name("FILE");
  command.add_flag("--json", options->json, "Print JSON in place of the text");
  command.add_option("--max-peak", options->max_peak, "Exit with 3 if more was live on a device")
      ->type_name("SIZE");
  command.add_option("--max-leak", options->max_leak, "Exit with 3 if more was never freed")
      ->type_name("SIZE");
  command.footer(
      "`vramshim record` writes traces, and VRAMSHIM_STATS=stats.json writes statistics.\n"
      "Example: vramshim report --html job.html job*.trace");
  command.callback([options] { report::run(*options); });
}

inline void add_diff_command(CLI::App& app) {
  const auto options = std::make_shared<report::DiffOptions>();
  CLI::App& command =
      *app.add_subcommand("diff", "Compare two runs: whose share of the peak changed");
  command.add_option("OLD", options->old_run, "A trace, or a folder with the traces of a job")
      ->type_name("")
      ->required();
  command.add_option("NEW", options->new_run, "The same, for the later run")
      ->type_name("")
      ->required();
  add_shared_report_flags(command, *options);
  command
      .add_option("--max-increase", options->max_increase,
                  "Exit with 3 if the devices' peak rose by more")
      ->type_name("SIZE|PERCENT");
  command.footer("Example: vramshim diff --max-increase 5% main.trace branch.trace");
  command.callback([options] { report::run_diff(*options); });
}

}  // namespace vramshim
