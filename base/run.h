// Where this process stands in its run: the job that one command started.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

namespace vramshim {

// Set by the first process of a run that writes a file, and inherited by the rest.
constexpr const char* run_start_variable = "VRAMSHIM_RUN_START";

// The wall-clock time at which the run began. If it begins with this process, children are told.
Nanoseconds join_run();

// The rank that torchrun, MPI or Slurm gave this process.
std::optional<int> launcher_rank();

// Much quicker than reading the knobs, which every process would pay for.
bool any_variable_starts_with(std::initializer_list<std::string_view> names);

std::string host_name();
std::vector<std::string> command_line();

struct ProcessIdentity {
  int pid = 0;
  std::optional<int> rank;
  std::vector<std::string> command;
};
ProcessIdentity this_process();

// The whole of a file under /proc, or nothing.
std::string read_proc_file(const char* path);

}  // namespace vramshim
