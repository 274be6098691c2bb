#include "cli/report/analyse.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "cli/command.h"
#include "cli/progress.h"
#include "cli/report/sites.h"
#include "cli/report/tally.h"
#include "cli/report/words.h"

namespace vramshim::report {
namespace {

// Sums the entries of each site, and puts the largest first.
void combine(std::vector<Profile::SiteUse>& uses) {
  std::ranges::sort(uses, {}, &Profile::SiteUse::site);
  size_t kept = 0;
  for (const Profile::SiteUse& use : uses) {
    if (kept > 0 && uses[kept - 1].site == use.site) {
      uses[kept - 1] += use;
    } else {
      uses[kept++] = use;
    }
  }
  uses.resize(kept);
  std::ranges::sort(uses, {}, [](const Profile::SiteUse& use) {
    return std::pair(~use.at_peak.bytes, use.site);
  });
}

// The traces that end early, by cause.
struct ShortTraces {
  std::vector<std::string> cut_off;
  std::vector<std::string> stopped;
  std::vector<std::string> unfinished;
};

void add_trace(Profile& profile, Sites& sites, ShortTraces& short_traces, const std::string& path,
               size_t most_samples) {
  std::map<uint32_t, Tally> tallies;
  Nanoseconds duration = 0;
  const trace::Tables tables = trace::read(path, [&](const auto&, const trace::Event& event) {
    if (!tallies.try_emplace(event.device, most_samples).first->second.count(event)) {
      throw CommandError(
          fmt::format("'{}' is corrupt: it frees memory that it never allocated", path));
    }
    duration = event.time;
  });
  sites.begin_trace(tables);
  for (auto& [device, tally] : tallies) {
    if (!tally.is_used()) continue;
    Profile::Memory& memory = profile.memories.emplace_back(tally.finish());
    memory.process = profile.processes.size();
    memory.device = tables.devices[device];
    Progress progress("naming the sites of " + path, memory.sites.size());
    for (size_t index = 0; index < memory.sites.size(); ++index) {
      memory.sites[index].site = sites.of_stack(memory.sites[index].site);
      progress.update(index + 1);
    }
    for (Profile::Failure& failure : memory.failures) failure.site = sites.of_stack(failure.site);
    combine(memory.sites);
  }
  profile.processes.push_back({tables.process, path, "", duration, tables.is_finished});
  if (tables.is_cut_off) {
    short_traces.cut_off.push_back(path);
  } else if (tables.was_stopped) {
    short_traces.stopped.push_back(path);
  } else if (!tables.is_finished) {
    short_traces.unfinished.push_back(path);
  }
}

void order_processes(Profile& profile) {
  const std::vector<Profile::Process> as_read = profile.processes;
  std::vector<size_t> order(as_read.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::tuple(as_read[index].rank, as_read[index].start, index);
  });
  std::vector<size_t> place(order.size());
  for (size_t index = 0; index < order.size(); ++index) {
    profile.processes[index] = as_read[order[index]];
    place[order[index]] = index;
  }
  for (Profile::Memory& memory : profile.memories) memory.process = place[memory.process];
  label_processes(profile.processes);
}

// Each rank may have a `run_start` of its own. But one job has each rank once, and starts them
// together.
bool are_of_several_runs(const std::vector<Profile::Process>& processes) {
  constexpr Nanoseconds longest_launch = 60 * second;
  std::map<std::optional<int>, Nanoseconds> run_by_rank;
  std::map<Nanoseconds, Nanoseconds> length_by_run;
  for (const Profile::Process& process : processes) {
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

void merge_memories(Profile& profile) {
  std::ranges::sort(profile.memories, {}, [](const Profile::Memory& memory) {
    return std::tuple(badness(memory.refusals, memory.device.is_host(), memory.peak.live),
                      memory.process, memory.device.index);
  });
  for (const Profile::Memory& memory : profile.memories) {
    Profile::Merged& merged = memory.device.is_host() ? profile.pinned : profile.devices;
    merged.total += memory.total;
    merged.sites.insert(merged.sites.end(), memory.sites.begin(), memory.sites.end());
  }
  combine(profile.devices.sites);
  combine(profile.pinned.sites);
}

}  // namespace

Profile analyse(const std::vector<std::string>& traces,
                const std::vector<std::string>& binary_folders) {
  Profile profile;
  Sites sites(profile, binary_folders);
  const size_t most_samples = std::clamp<size_t>(60'000 / traces.size(), 30, 2000);
  ShortTraces short_traces;
  for (const std::string& path : traces)
    add_trace(profile, sites, short_traces, path, most_samples);
  order_processes(profile);
  merge_memories(profile);

  if (are_of_several_runs(profile.processes)) {
    profile.notes.emplace_back(
        "These traces come from more than one run, and the sums add them up.");
  }
  add_note(profile.notes, "Cut off, and read up to the cut: {}.", short_traces.cut_off);
  add_note(profile.notes, "Stopped while the program ran on, as no more could be written: {}.",
           short_traces.stopped);
  add_note(profile.notes,
           "Never finished, as its process was killed, crashed, still runs, or left by exec or by "
           "_exit (as Python's workers do): {}.",
           short_traces.unfinished);
  sites.add_notes();
  return profile;
}

}  // namespace vramshim::report
