#include "cli/replay/replay.h"

#include <fmt/core.h>

#include <set>

#include "base/log.h"
#include "base/text.h"
#include "base/wording.h"
#include "cli/replay/advice.h"
#include "cli/trace/job.h"
#include "tracker/summary.h"

namespace vramshim::replay {
namespace {

std::string cap_in_words(size_t cap) {
  return cap == unlimited ? "no cap" : "a cap of " + format_size(cap);
}

void print_refusals(const Study& study) {
  const Script& script = *study.script;
  if (script.refusals == 0) return;
  const auto asked = [](const Refused& refused) {
    return fmt::format("{} at {}", format_size(refused.bytes), format_duration(refused.time));
  };
  fmt::print("  Refused requests: {}. What the program would have done next is unknown.\n",
             with_commas(script.refusals));
  if (const auto& refused = script.hardest; refused && refused->by_cap) {
    fmt::print("    To grant {} takes a cap of {}.\n", asked(*refused),
               size_flag(safe_cap(refused->used_with_it)));
    if (refused->used_with_it + script.recorded_cap / 100 <= script.recorded_cap) {
      fmt::print(
          "    The recorded cap also held what a trace does not show: other members of a "
          "group,\n    overhead, a vendor's pool or the arena's gaps.\n");
    }
  } else if (refused) {
    fmt::print("    The driver refused {}, not a cap. To grant it takes {} for this process{}.\n",
               asked(*refused), format_size(refused->used_with_it),
               refused->not_ours ? "; others held " + format_size(*refused->not_ours) : "");
  }
  if (script.refusals_without_size > 0) {
    fmt::print(
        "    The driver had no memory for a module, a context or a graph. How much that takes is "
        "unknown.\n");
  }
  if (const auto& refused = script.hopeless) {
    fmt::print("    No cap would grant {}: with what was live it takes {}, and there is only {}.\n",
               asked(*refused), format_size(refused->used_with_it),
               format_size(script.device.total_bytes));
  }
}

void print_caps(const Study& study) {
  const Script& script = *study.script;
  const char* granted = script.refusals > 0 ? " what was granted" : "";
  const bool is_shared = script.first_slots.size() > 1;
  if (script.has_own_cache) {
    fmt::print(
        "  The program has a cache of its own, which it empties under a lower cap: the smallest "
        "cap is unknown.\n");
    if (script.peak_without_own_cache > 0) {
      fmt::print("  Without that cache's idle part it needs {}, so no lower cap fits.\n",
                 format_size(script.peak_without_own_cache));
    }
  } else {
    fmt::print(
        "  Smallest cap that fits{}{}: {}{}\n", granted,
        is_shared ? ", as the processes overlapped" : "", size_flag(study.smallest),
        study.too_small > 0 ? fmt::format(" ({} does not)", size_flag(study.too_small)) : "");
  }
  fmt::print("  Safe cap: {} (fits {})\n", size_flag(study.safe),
             is_shared ? "with all processes at their peaks together"
                       : "whatever the timing leaves in the cache");
  if (script.peak_in_vendor_pool > 0) {
    fmt::print(
        "  Up to {} came from the vendor's own pool, which grows in steps that a trace does not "
        "show:\n    leave room for one, or use --async pool.\n",
        format_size(script.peak_in_vendor_pool));
  }
  if (script.has_several_threads) {
    fmt::print("  Several threads allocate: in another order they may need more.\n");
  }
}

void print_comparison(const Study& study, const std::vector<Setting>& settings) {
  const auto print_cells = [](const auto&... cells) {
    fmt::print("    {:<38} {:>12} {:>9} {:>10}\n", cells...);
  };
  const auto print_row = [&](const std::string& flags, const Outcome& outcome) {
    const std::string name = flags.empty() ? "defaults" : flags;
    if (!outcome.fits) return fmt::print("    {:<38} {:>12}\n", name, "does not fit");
    const uint64_t per_mille = outcome.hits * 1000 / outcome.allocations;
    print_cells(name, with_commas(outcome.driver_calls),
                fmt::format("{}.{}%", per_mille / 10, per_mille % 10),
                format_size(outcome.peak_held));
  };
  const DeviceIdentity& device = study.script->device;
  fmt::print("\n");
  print_cells("With " + cap_in_words(study.cap), "driver calls", "hit rate", "peak held");
  for (size_t i = 0; i < settings.size(); ++i) {
    if (settings[i].applies_to(device)) print_row(settings[i].flags, study.outcomes[i]);
  }
  if (study.granting != study.cap) {
    print_row(fmt::format("--{}limit {} {}", device.is_host() ? "host-" : "",
                          size_flag(study.granting), settings[0].flags),
              study.at_granting);
  }
}

void print_spilling(const Study& study, const Outcome& outcome) {
  if (!outcome.fits) {
    return fmt::print(
        "\n  Spilling would not help: arrays, VMM and managed memory cannot spill.\n");
  }
  fmt::print("\n  With --spill, {} would spill {}: at most {} at once.\n", cap_in_words(study.cap),
             counted(outcome.spills, "allocation"), format_size(outcome.peak_spilled));
  if (study.script->has_own_cache) {
    fmt::print("  It may be less, since the program empties its own cache first.\n");
  }
}

void print_study(const Study& study, const std::vector<Setting>& settings) {
  const Script& script = *study.script;
  const DeviceIdentity& device = script.device;
  fmt::print("{}{}, recorded with {}\n", printable(device_label(device)),
             device.name.empty() ? "" : " (" + printable(device.name) + ")",
             cap_in_words(script.recorded_cap));
  fmt::print("  Allocations: {}{}, with at most {} live\n", with_commas(script.allocations),
             script.first_slots.size() > 1
                 ? fmt::format(" by {} processes", script.first_slots.size())
                 : "",
             format_size(script.peak_live));
  if (script.allocations > 0) print_caps(study);
  print_refusals(study);
  if (script.allocations > 0) print_comparison(study, settings);
  if (study.spilling) print_spilling(study, *study.spilling);
  fmt::print("\n");
}

void replay_recording(const Recording& recording, const std::optional<Cap>& limit) {
  if (!recording.is_whole) {
    fmt::print("The trace stops before the program's end; the rest may need more.\n\n");
  }
  if (recording.scripts.empty()) return fmt::print("The program asked for no GPU memory.\n");
  if (limit) {
    for (const auto& [index, cap] : limit->by_device) {
      const auto index_of = [](const Script& script) { return script.device.index; };
      if (std::ranges::count(recording.scripts, index, index_of) > 0) continue;
      fmt::print("--limit names device {}, which this trace does not use.\n\n", index);
    }
  }
  const std::vector<Setting> settings = settings_for(recording);
  std::vector<Study> studies;
  for (const Script& script : recording.scripts) {
    print_study(studies.emplace_back(study(script, settings, limit)), settings);
  }
  fmt::print("{}", advise(recording, settings, studies));
}

}  // namespace

void run(const Options& options) {
  const auto limit = options.limit ? std::optional(read_limit(*options.limit)) : std::nullopt;
  set_log_level(LogLevel::off);  // the search is refused on purpose
  std::vector<Recording> recordings;
  std::ranges::transform(options.traces, std::back_inserter(recordings), read_recording);
  if (recordings.size() == 1) return replay_recording(recordings.front(), limit);
  std::set<std::tuple<std::string, int, Nanoseconds>> processes;
  for (const Recording& recording : recordings)
    processes.emplace(recording.host, recording.pid, recording.start);
  if (processes.size() == recordings.size() && !trace::are_of_several_runs(recordings)) {
    fmt::print("One job of {} processes, on one clock\n\n", recordings.size());
    return replay_recording(merge_job(std::move(recordings)), limit);
  }
  for (size_t index = 0; index < recordings.size(); ++index) {
    fmt::print("{}== {}\n", index == 0 ? "" : "\n", printable(options.traces[index]));
    replay_recording(recordings[index], limit);
  }
}

}  // namespace vramshim::replay
