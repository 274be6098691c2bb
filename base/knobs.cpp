#include "base/knobs.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/run.h"
#include "base/text.h"

namespace vramshim {
namespace {

std::string unknown_name_warning(std::string_view variable) {
  const std::string typed = lowercase(variable.substr(knob_prefix.size(), 64));
  const auto nearest = std::ranges::min_element(knob_table(), {}, [&](const KnobSpec& knob) {
    // A name with words added is nearer than one that merely looks alike; the longest such,
    // nearest.
    const std::string name = lowercase(knob.name);
    return std::pair(typed.find(name) == std::string::npos, edit_distance(typed, name));
  });
  return fmt::format("{} is not a setting and is ignored; did you mean {}?", variable,
                     nearest->variable());
}

void settle_pool_mode(KnobReading& reading) {
  Knobs& knobs = reading.knobs;
  const bool shapes_arena = knobs.reserve || knobs.grow;
  if (knobs.pool != PoolMode::off) {
    if (shapes_arena) knobs.pool = PoolMode::arena;
  } else if (shapes_arena || knobs.pool_serves_async || !knobs.free_waits) {
    reading.warnings.emplace_back(
        "with VRAMSHIM_POOL=off, RESERVE, GROW, ASYNC and FREE do nothing");
  }
}

}  // namespace

size_t Cap::bytes(int device, size_t device_total) const {
  if (malformed) return 0;
  if (everywhere) return everywhere->of(device_total);
  const auto listed = by_device.find(device);
  return listed == by_device.end() ? unlimited : listed->second.of(device_total);
}

std::string KnobSpec::variable() const { return std::string(knob_prefix).append(name); }

KnobReading read_knobs(const char* const* environment) {
  KnobReading reading;
  const std::string any_case_prefix = lowercase(knob_prefix);
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view variable = entry.substr(0, equals);
    if (lowercase(variable.substr(0, knob_prefix.size())) != any_case_prefix) continue;
    if (variable == run_start_variable) continue;

    const std::string_view value = unwrapped(entry.substr(equals + 1));
    const auto knob = std::ranges::find(knob_table(), variable, &KnobSpec::variable);
    if (knob == knob_table().end()) {
      reading.warnings.push_back(unknown_name_warning(variable));
    } else if (!value.empty() && !knob->parse(value, reading.knobs)) {
      reading.bad_values.push_back({&*knob, fmt::format("{}='{:.200}' is not valid: give {}",
                                                        variable, value, knob->forms)});
    }
  }
  settle_pool_mode(reading);
  return reading;
}

}  // namespace vramshim
