#include "cli/report/analyse.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "cli/command.h"
#include "cli/report/device_profile.h"
#include "cli/report/words.h"
#include "cli/trace/job.h"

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

// The traces that need a note, by cause.
struct Remarks {
  std::vector<std::string> cut_off;
  std::vector<std::string> stopped;
  std::vector<std::string> unfinished;
  std::vector<std::string> summed_up;
  std::vector<std::string> with_more_slices;
};

constexpr size_t most_slices = 200'000;

Tally::Settings settings_for(const Analysis& analysis, const trace::Process& process) {
  const size_t traces = analysis.traces.size();
  Tally::Settings settings{
      .grain = {.most_spans = 256,
                .least_spans = 24,
                .most_changes =
                    std::max<size_t>(300'000 / (analysis.with_moments ? traces : 1), 2000)},
      .most_samples = std::clamp<size_t>(60'000 / traces, 30, 2000),
      .most_slices = analysis.with_slices ? std::max<size_t>(most_slices / traces, 1) : 0};
  const auto& [from, to] = analysis.range;
  if (from) settings.from = from->after(process.start);
  if (to) settings.to = to->after(process.start);
  if (to && settings.to <= settings.from) {
    throw CommandError(
        fmt::format("{} is not after {}", to->phrase(),
                    from ? from->phrase() : "the start, at " + date_phrase(process.start)));
  }
  return settings;
}

// PyTorch holds these until the process ends, and the program cannot free them.
bool is_kept_by_pytorch(const Profile& profile, const Profile::Site& site, bool is_pinned) {
  if (is_pinned) return profile.locations[site.frames.front()].library.starts_with("libtorch_");
  return is_piece(site.role) && std::ranges::any_of(site.frames, [&](uint32_t frame) {
           const std::string& function = profile.locations[frame].function;
           return function.starts_with("at::cuda::") &&
                  function.find("Workspace") != std::string::npos;
         });
}

void add_memory(Profile& profile, Profile::Memory memory, Suppressions& suppressions) {
  for (Profile::SiteUse& use : memory.sites) {
    Profile::Site& site = profile.sites[use.site];
    site.is_suppressed = suppressions.match(profile, use.site);
    if (is_kept_by_pytorch(profile, site, memory.device.is_host())) use.leaked = use.abandoned = {};
    if (site.is_suppressed) {
      use.suppressed = std::exchange(use.leaked, {});
      use.abandoned = use.growth = {};
    }
    memory.total += use;
  }
  combine(memory.sites);
  memory.process = profile.processes.size();
  profile.memories.push_back(std::move(memory));
}

void add_trace(Profile& profile, Sites& sites, Remarks& remarks, const std::string& path,
               const Analysis& analysis) {
  std::optional<Tally> counted;
  const trace::Tables tables =
      trace::read(path, [&](const trace::Tables& known, const trace::Event& event) {
        if (!counted) counted.emplace(settings_for(analysis, known.process));
        if (!counted->count(known, event)) {
          throw CommandError(
              fmt::format("'{}' is corrupt: it frees memory that it never allocated", path));
        }
      });
  const Tally::Settings settings = settings_for(analysis, tables.process);
  Tally& tally = counted ? *counted : counted.emplace(settings);
  tally.finish();
  sites.begin_trace(tables);
  for (size_t device = 0; device < tally.history.devices() && settings.from <= tally.duration();
       ++device) {
    if (auto memory = memory_of(tally, device, tables, profile, sites, analysis.with_moments)) {
      add_memory(profile, std::move(*memory), analysis.suppressions);
    }
  }
  profile.processes.push_back({tables.process, path, "", tally.duration(), tables.is_finished,
                               tally.exit_status, settings.from, tally.end(),
                               std::move(tally.slices), tables.is_cut_off || tables.was_stopped});
  if (tally.summed_until)
    remarks.summed_up.push_back(
        fmt::format("{} up to {}", path, format_duration(*tally.summed_until)));
  if (tally.has_more_slices) remarks.with_more_slices.push_back(path);
  if (tables.is_cut_off) {
    remarks.cut_off.push_back(path);
  } else if (tables.was_stopped) {
    remarks.stopped.push_back(path);
  } else if (!tables.is_finished) {
    remarks.unfinished.push_back(path);
  }
}

void check_range(const Profile& profile, const TimeRange& range) {
  const auto ends_before = [](const Profile::Process& process) {
    return process.duration < process.from;
  };
  if (!range.from || profile.processes.empty() ||
      !std::ranges::all_of(profile.processes, ends_before))
    return;
  const auto longest = std::ranges::max_element(profile.processes, {}, &Profile::Process::duration);
  throw CommandError(fmt::format("{} is after the end of the trace, at {}", range.from->phrase(),
                                 time_phrase(longest->start, longest->duration)));
}

void order_processes(Profile& profile) {
  std::vector<Profile::Process> as_read = profile.processes;
  std::vector<size_t> order(as_read.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::tuple(as_read[index].rank, as_read[index].start, index);
  });
  std::vector<size_t> place(order.size());
  for (size_t index = 0; index < order.size(); ++index) {
    profile.processes[index] = std::move(as_read[order[index]]);
    place[order[index]] = index;
  }
  for (Profile::Memory& memory : profile.memories) memory.process = place[memory.process];
  label_processes(profile.processes);
}

void merge_memories(Profile& profile) {
  std::ranges::sort(profile.memories, {}, [](const Profile::Memory& memory) {
    return std::tuple(!memory.is_out_of_memory(),
                      badness(memory.refusals, memory.device.is_host(), memory.peak.live),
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

Profile analyse(const Analysis& analysis) {
  Profile profile;
  Sites sites(profile, analysis.binary_folders);
  Remarks remarks;
  analysis.suppressions.forget_locations();
  for (const std::string& path : analysis.traces)
    add_trace(profile, sites, remarks, path, analysis);
  check_range(profile, analysis.range);
  order_processes(profile);
  merge_memories(profile);

  if (trace::are_of_several_runs(profile.processes)) {
    profile.notes.emplace_back(
        "These traces come from more than one run, and the sums add them up.");
  }
  add_note(profile.notes, "Cut off, and read up to the cut: {}.", remarks.cut_off);
  add_note(profile.notes, "Stopped while the program ran on, as no more could be written: {}.",
           remarks.stopped);
  add_note(profile.notes,
           "Never finished, as its process was killed, crashed, still runs, or left by exec or by "
           "_exit (as Python's workers do): {}.",
           remarks.unfinished);
  add_note(
      profile.notes,
      "Summed up to keep within the trace's limit: {}. That does not change the peak, the first "
      "and last refusal or the totals, but --from and --to are only as exact as the timeline.",
      remarks.summed_up);
  add_note(profile.notes,
           "Too many ranges for Perfetto's file, which has only the earliest: {}. Choose others "
           "with --from.",
           remarks.with_more_slices);
  sites.add_notes();
  return profile;
}

}  // namespace vramshim::report
