#include "cli/replay/study.h"

#include <bit>

#include "cli/progress.h"
#include "tracker/summary.h"

namespace vramshim::replay {
namespace {

// Caps are tried in steps of about a thousandth, which keeps the search to a few plays.
size_t cap_step(size_t used) { return std::max(MiB, std::bit_floor(used / 1024)); }

size_t cap_for_comparison(const Study& study, const std::optional<Cap>& limit) {
  const Script& script = *study.script;
  const DeviceIdentity& device = script.device;
  if (limit && !device.is_host()) return limit->bytes(device.index, device.total_bytes);
  return std::max(script.recorded_cap, script.hardest ? study.granting : study.smallest);
}

}  // namespace

// The pool keeps the slack in live blocks under a hundredth of the cap, and can evict all else.
size_t safe_cap(size_t used) { return round_up(used + used / 99 + 1, cap_step(used)); }

Study study(const Script& script, const std::vector<Setting>& settings,
            const std::optional<Cap>& limit) {
  Study found;
  found.script = &script;
  found.safe = found.smallest = found.granting = safe_cap(script.peak_used);
  if (script.hardest) found.granting = std::max(found.safe, safe_cap(script.hardest->used_with_it));
  const size_t step = cap_step(script.peak_used);
  found.too_small = round_down(minus_or_zero(script.peak_live, 1), step);
  // The processes of a job may be at their peaks together the next time.
  found.safe = std::max(found.safe, safe_cap(script.sum_of_peaks));
  found.granting = std::max(found.granting, found.safe);

  const size_t plays = std::bit_width((found.safe - found.too_small) / step) + settings.size() + 2;
  Progress progress("replaying " + device_label(script.device), plays * script.steps.size());
  size_t done = 0;
  const auto play_with = [&](const Setting& setting, size_t cap) {
    const Outcome outcome =
        play(script, setting.knobs, cap, [&](size_t steps) { progress.update(done + steps); });
    done += script.steps.size();
    return outcome;
  };

  while (found.smallest - found.too_small > step) {
    const size_t middle = round_down((found.too_small + found.smallest) / 2, step);
    (play_with(settings.front(), middle).fits ? found.smallest : found.too_small) = middle;
  }
  found.cap = cap_for_comparison(found, limit);
  for (const Setting& setting : settings) {
    found.outcomes.push_back(setting.applies_to(script.device) ? play_with(setting, found.cap)
                                                               : found.outcomes.front());
  }
  if (!found.outcomes.front().fits && !script.device.is_host()) {
    Setting spilling = settings.front();
    spilling.knobs.spill = Amount{.bytes = unlimited};
    found.spilling = play_with(spilling, found.cap);
  }
  found.at_granting = found.granting == found.cap ? found.outcomes.front()
                                                  : play_with(settings.front(), found.granting);
  return found;
}

}  // namespace vramshim::replay
