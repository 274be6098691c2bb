// Whether traces are those of one job.
#pragma once

#include <map>

#include "cli/trace/reader.h"

namespace vramshim::trace {

// Each rank may have a `run_start` of its own. But one job has each rank once, and starts them
// together. A process here also has a `duration`.
bool are_of_several_runs(const auto& processes) {
  constexpr Nanoseconds longest_launch = 60 * second;
  std::map<std::optional<int>, Nanoseconds> run_by_rank;
  std::map<Nanoseconds, Nanoseconds> length_by_run;
  for (const auto& process : processes) {
    const Nanoseconds run = process.run_start;
    if (run_by_rank.try_emplace(process.rank, run).first->second != run) return true;
    length_by_run[run] = std::max(length_by_run[run], process.duration);
  }
  const auto are_apart = [](const auto& earlier, const auto& later) {
    const uint64_t gap = static_cast<uint64_t>(later.first) - static_cast<uint64_t>(earlier.first);
    return gap > static_cast<uint64_t>(earlier.second) + longest_launch;
  };
  return std::ranges::adjacent_find(length_by_run, are_apart) != length_by_run.end();
}

}  // namespace vramshim::trace
