#include "cli/replay/advice.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/shell_word.h"

namespace vramshim::replay {
namespace {

// A few calls, or the warming up of a long run, are worth no sacrifice.
uint64_t calls_worth_saving(uint64_t allocations) {
  return std::max<uint64_t>(200, allocations / 100);
}

Outcome total_of(const std::vector<Study>& studies, size_t setting, bool host_only) {
  Outcome total;
  for (const Study& study : studies) {
    if (!host_only || study.script->device.is_host()) total += study.outcomes[setting];
  }
  return total;
}

bool is_worth_switching(const Outcome& from, const Outcome& to, bool to_no_pool) {
  if (!to.fits || !from.fits) return to.fits;
  if (to_no_pool) {
    const bool cache_is_useless = from.hits * 20 < from.allocations;
    return cache_is_useless && to.peak_held + to.peak_held / 10 + 64 * MiB <= from.peak_held;
  }
  return to.driver_calls <= from.driver_calls / 2 &&
         to.driver_calls + calls_worth_saving(from.allocations) <= from.driver_calls &&
         to.peak_held <= from.peak_held + from.peak_held / 2 + 64 * MiB;
}

// A setting that gives up more must be clearly better than the best of those before it.
size_t best_setting(const std::vector<Setting>& settings, const std::vector<Study>& studies,
                    bool host_only) {
  size_t best = 0;
  for (size_t next = 1; next < settings.size(); ++next) {
    if ((settings[next].affects == Setting::Affects::host) == host_only &&
        is_worth_switching(total_of(studies, best, host_only), total_of(studies, next, host_only),
                           settings[next].knobs.pool == PoolMode::off)) {
      best = next;
    }
  }
  return best;
}

std::string trade_off(const Outcome& from, const Outcome& to) {
  if (!from.fits) return "it fits where the defaults do not";
  return fmt::format("{} driver call{} instead of {}, holding {} instead of {}",
                     with_commas(to.driver_calls), to.driver_calls == 1 ? "" : "s",
                     with_commas(from.driver_calls), format_size(to.peak_held),
                     format_size(from.peak_held));
}

std::string cap_flags(const Recording& recording, const std::vector<Study>& studies,
                      size_t Study::* which) {
  std::map<int, size_t> caps;  // CUDA and HIP share the indices
  for (const Study& study : studies) {
    const DeviceIdentity& device = study.script->device;
    const bool is_wanted = !device.is_host() || study.script->recorded_cap != unlimited;
    if (is_wanted && study.*which != unlimited) {
      caps[device.index] = std::max(caps[device.index], study.*which);
    }
  }
  std::string flags;
  if (const auto host = caps.extract(DeviceIdentity::pinned_host)) {
    flags = " --host-limit " + size_flag(host.mapped());
  }
  if (caps.empty()) return flags;
  // Each process of a job may number the devices in its own way.
  if (recording.processes > 1) {
    return " --limit " +
           size_flag(std::ranges::max_element(caps, {}, [](const auto& cap) { return cap.second; })
                         ->second) +
           flags;
  }
  const bool has_one_device = std::ranges::count_if(studies, [](const Study& study) {
                                return !study.script->device.is_host();
                              }) == 1;
  std::string list;
  for (const auto& [index, cap] : caps) {
    list += has_one_device ? size_flag(cap)
                           : fmt::format("{}{}={}", list.empty() ? "" : ",", index, size_flag(cap));
  }
  // A trace is one process's, and says nothing of what its children need.
  return " --per-process --limit " + list + flags;
}

std::string command_line(const Recording& recording, const std::string& flags) {
  std::string line = "  vramshim run" + flags + " --";
  for (const std::string& word : recording.command) line += " " + shell_word(word);
  return line +
         (recording.command.empty() ? (recording.processes > 1 ? " JOB\n" : " PROGRAM\n") : "\n");
}

std::string spaced(const std::string& flags) { return flags.empty() ? "" : " " + flags; }

std::string advise_best(const Recording& recording, const std::vector<Setting>& settings,
                        const std::vector<Study>& studies) {
  const size_t best = best_setting(settings, studies, false);
  if (!total_of(studies, best, false).fits)
    return "No setting fits under that cap without spilling.\n";
  const auto recommend = [&](size_t chosen, bool host_only) {
    return fmt::format(
        "Best{}: {}: {}.\n{}\n", host_only ? " for pinned memory" : "", settings[chosen].flags,
        trade_off(total_of(studies, 0, host_only), total_of(studies, chosen, host_only)),
        settings[chosen].price);
  };
  std::string flags = cap_flags(recording, studies, &Study::cap) + spaced(settings[best].flags);
  std::string text = best == 0 ? "" : recommend(best, false);
  const size_t for_host = best_setting(settings, studies, true);
  if (for_host != 0 && settings[best].knobs.pool != PoolMode::off) {
    text += recommend(for_host, true);
    flags += " --host-cache " + size_flag(settings[for_host].knobs.host_cache.bytes);
  }
  if (text.empty()) {
    text = fmt::format("Best: {}. Nothing else saves enough to be worth what it gives up.\n",
                       settings[0].flags.empty() ? "the defaults" : settings[0].flags);
  }
  return text + command_line(recording, flags);
}

}  // namespace

std::string advise(const Recording& recording, const std::vector<Setting>& settings,
                   const std::vector<Study>& studies) {
  std::string text = advise_best(recording, settings, studies);
  const std::string least = cap_flags(recording, studies, &Study::granting);
  // No cap helps what the device turned down, and a trace does not show a vendor pool's size.
  const bool need_is_unknown = std::ranges::any_of(studies, [](const Study& study) {
    const Script& script = *study.script;
    return script.hopeless || (script.hardest && !script.hardest->by_cap) ||
           script.refusals_without_size > 0 || script.peak_in_vendor_pool > 0;
  });
  if (!need_is_unknown && !least.empty() && least != cap_flags(recording, studies, &Study::cap)) {
    const bool has_own_cache = std::ranges::any_of(recording.scripts, &Script::has_own_cache);
    text += has_own_cache               ? "Under a cap that leaves its own cache as it was:\n"
            : recording.may_size_itself ? "In the least memory, if it makes the same calls:\n"
                                        : "In the least memory that is safe:\n";
    text += command_line(recording, least + spaced(settings[0].flags));
  }
  if (recording.may_size_itself) {
    text +=
        "Warning: the program asked how much memory is free, and may size itself by the answer.\n"
        "Under another cap it may then take smaller buffers or move work to the CPU, with no "
        "error.\n"
        "Fix its sizes with its own options, or record it under that cap and compare the peaks.\n";
  }
  if (recording.uses_jax) {
    text +=
        "If `record` switched JAX's cache off, these figures hold only with it off.\n"
        "To size a run that has it on, record again with --keep-caches.\n";
  }
  return text;
}

std::string with_commas(uint64_t count) {
  return count < 1000 ? std::to_string(count)
                      : fmt::format("{},{:03}", with_commas(count / 1000), count % 1000);
}

}  // namespace vramshim::replay
