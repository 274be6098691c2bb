#include "base/knobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/policy/file.h"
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
  const bool means_policy =
      typed.find("policy") != typed.npos || edit_distance(typed, "policy") < 2;
  return fmt::format("{} is not a setting and is ignored; did you mean {}?", variable,
                     means_policy ? policy_variable : nearest->variable());
}

using Setting = std::pair<std::string_view, std::string_view>;

// True if the value is good.
bool apply(const KnobSpec& knob, const Setting& setting, Knobs& knobs, KnobReading& reading) {
  const auto& [variable, value] = setting;
  std::string& source = reading.sources[knob.name];
  source += fmt::format("{}{}={:.200}", source.empty() ? "" : ", ", variable, value);
  if (knob.parse(value, knobs)) return true;
  reading.bad_values.push_back(
      {&knob, fmt::format("{}='{:.200}' is not valid: {}", variable, value, knob.advice(value))});
  return false;
}

void adopt_hami_caps(std::span<const Setting> settings, KnobReading& reading) {
  const KnobSpec& limit = knob_named("LIMIT");
  Cap& cap = reading.knobs.limit;
  for (const Setting& setting : settings) {
    const std::string_view suffix = setting.first.substr(std::strlen(hami_variable));
    const auto device = suffix.starts_with('_') ? parse_count(suffix.substr(1)) : std::nullopt;
    if (!suffix.empty() && !device) continue;
    Knobs alone;
    cap.malformed |= !apply(limit, setting, alone, reading);
    cap.by_device.merge(alone.limit.by_device);
    if (!alone.limit.everywhere) continue;
    if (device) {
      cap.by_device[*device] = *alone.limit.everywhere;
    } else {
      cap.everywhere = alone.limit.everywhere;
    }
  }
  if (!cap.is_set() || cap.malformed) return;
  reading.warnings.push_back(fmt::format(
      "VRAMSHIM_LIMIT is unset, so the cap is {}{}", reading.sources["LIMIT"],
      reading.knobs.group.empty() ? ", for each process; set VRAMSHIM_GROUP to share it" : ""));
}

// A cap that `vramshim run` passed down keeps its numbering of devices. Any other was typed beneath
// that cap, by someone who saw this process's devices.
void read_limit_as_typed(std::map<std::string_view, std::string_view>& seen, Cap& limit) {
  if (seen["VRAMSHIM_LIMIT"] != seen[run_limit_variable]) {
    Knobs outer;
    if (knob_named("LIMIT").parse(seen[run_limit_variable], outer))
      limit.take_shares_of(outer.limit);
  } else if (!seen[run_limit_variable].empty()) {
    for (const std::string& api : split(seen[run_devices_variable], " ")) {
      const size_t equals = api.find('=');
      limit.numbering[api.substr(0, equals)] = split(api.substr(equals + 1), ",");
    }
  }
}

void settle_pool_mode(KnobReading& reading) {
  Knobs& knobs = reading.knobs;
  const bool shapes_arena = knobs.reserve || knobs.grow;
  if (knobs.pool != PoolMode::off) {
    if (!shapes_arena || knobs.pool == PoolMode::arena) return;
    knobs.pool = PoolMode::arena;
    reading.sources["POOL"] = reading.sources[knobs.reserve ? "RESERVE" : "GROW"];
  } else if (shapes_arena || knobs.pool_serves_async || !knobs.free_waits) {
    reading.warnings.emplace_back(
        "with VRAMSHIM_POOL=off, RESERVE, GROW, ASYNC and FREE do nothing");
  }
}

}  // namespace

size_t Cap::bytes(int device, size_t device_total) const {
  if (malformed) return 0;
  const auto listed = by_device.find(device);
  if (listed != by_device.end()) return listed->second.of(device_total);
  return everywhere ? everywhere->of(device_total) : unlimited;
}

int Cap::listed_index(const std::string& api, const std::string& uuid, int own_index) const {
  const auto known = numbering.find(api);
  if (known == numbering.end()) return own_index;
  const auto place = std::ranges::find(known->second, uuid);
  return place == known->second.end() ? -1 : static_cast<int>(place - known->second.begin());
}

void Cap::take_shares_of(const Cap& outer) {
  if (!outer.everywhere || !outer.by_device.empty()) return;
  const Amount whole = *outer.everywhere;
  const auto narrow = [&](Amount& amount) {
    if (!amount.is_share()) return;
    amount = whole.is_share() ? Amount{.percent = whole.percent * amount.percent / 100}
                              : Amount{.bytes = amount.of(whole.bytes)};
  };
  if (everywhere) narrow(*everywhere);
  for (auto& [device, amount] : by_device) narrow(amount);
}

std::string KnobSpec::advice(std::string_view value) const {
  for (const std::string& part : split(value, ",=")) {
    if (const auto bytes = parse_millibytes(part)) {
      return fmt::format(
          "Kubernetes rewrites a size that is no whole number of bytes in thousandths of a byte "
          "(m), so this was {}; give whole units, such as {}Mi",
          format_size(*bytes), round_up(*bytes, MiB) / MiB);
    }
  }
  return fmt::format("give {}", forms);
}

std::string KnobSpec::variable() const { return std::string(knob_prefix).append(name); }

std::string KnobSpec::flag() const {
  std::string flag = "--" + lowercase(name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

const KnobSpec& knob_named(std::string_view name) {
  return *std::ranges::find(knob_table(), name, &KnobSpec::name);
}

std::vector<std::string> KnobReading::fresh_warnings() const {
  std::vector<std::string> fresh = warnings;
  std::erase_if(fresh, [&](const std::string& text) { return warned.find(text) != warned.npos; });
  return fresh;
}

KnobReading read_knobs(const char* const* environment) {
  KnobReading reading;
  std::vector<Setting> hami_settings;
  std::map<std::string_view, std::string_view> seen;
  const std::string any_case_prefix = lowercase(knob_prefix);
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string_view variable = entry.substr(0, equals);
    const std::string_view value = unwrapped(entry.substr(equals + 1));
    if (variable.starts_with(hami_variable) && !value.empty()) {
      hami_settings.emplace_back(variable, value);
    }
    if (lowercase(variable.substr(0, knob_prefix.size())) != any_case_prefix) continue;
    if (variable == warned_variable) reading.warned = entry.substr(equals + 1);
    if (variable == check_patterns_variable)
      reading.knobs.check_patterns = entry.substr(equals + 1);
    seen[variable] = value;
    constexpr std::array not_knobs{
        warned_variable,   run_start_variable,      run_limit_variable,    run_devices_variable,
        run_home_variable, check_patterns_variable, check_faults_variable, policy_variable};
    if (std::ranges::count(not_knobs, variable) > 0) continue;

    const auto knob = std::ranges::find(knob_table(), variable, &KnobSpec::variable);
    if (knob == knob_table().end()) {
      reading.warnings.push_back(unknown_name_warning(variable));
    } else if (!value.empty()) {
      apply(*knob, {variable, value}, reading.knobs, reading);
    }
  }
  read_limit_as_typed(seen, reading.knobs.limit);
  reading.knobs.group_home = seen[run_home_variable];
  reading.knobs.check_faults_path = seen[check_faults_variable];
  if (reading.knobs.check != Check::off && reading.knobs.stack_depth == 0) {
    reading.knobs.stack_depth = usual_stack_depth;
  }
  if (!reading.sources.contains("LIMIT")) adopt_hami_caps(hami_settings, reading);
  settle_pool_mode(reading);
  return reading;
}

}  // namespace vramshim
