#include "base/policy/knob_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace vramshim {
namespace {

std::string source_of(const PolicyRule& rule) {
  return fmt::format("{}={} ({})", lowercase(rule.knob->name), rule.value, rule.place);
}

// The job's own value stands if it is a good one.
KnobReading read_with_defaults(const UserPolicy& policy, std::vector<const char*> environment) {
  environment.push_back(nullptr);
  KnobReading own = read_knobs(environment.data());
  std::map<const PolicyRule*, std::string> variables;
  for (const auto& [name, rule] : policy.defaults) {
    const bool is_bad = std::ranges::count(own.bad_values, rule.knob, &BadValue::knob) > 0;
    if (own.sources.contains(name) && !is_bad) continue;
    const std::string& entry = variables[&rule] = rule.knob->variable() + "=" + rule.value;
    environment.insert(environment.begin(), entry.c_str());
  }
  if (variables.empty()) return own;
  KnobReading reading = read_knobs(environment.data());
  for (const auto& [rule, entry] : variables) reading.sources[rule->knob->name] = source_of(*rule);
  return reading;
}

void overrule(KnobReading& reading, std::string_view knob, std::string_view result) {
  reading.warnings.push_back(
      fmt::format("{} would loosen the policy's cap, so {}", reading.sources[knob], result));
  reading.sources.erase(knob);
}

void keep_counting(const UserPolicy& policy, KnobReading& reading) {
  Knobs& knobs = reading.knobs;
  for (const PolicyRule& rule : policy.overheads) {
    const Knobs least = rule.alone();
    if (knobs.measure_overhead) break;
    if (!least.measure_overhead && least.fixed_overhead <= knobs.fixed_overhead) continue;
    overrule(reading, "OVERHEAD", "it is ignored");
    reading.sources["OVERHEAD"] = source_of(rule);
    knobs.measure_overhead = least.measure_overhead;
    knobs.fixed_overhead = least.fixed_overhead;
  }
  if (knobs.count_managed || !policy.counts_managed) return;
  overrule(reading, "MANAGED", "it is ignored");
  knobs.count_managed = true;
}

}  // namespace

KnobReading read_knobs_under(const UserPolicy& policy, std::vector<const char*> environment) {
  KnobReading reading = read_with_defaults(policy, std::move(environment));
  keep_counting(policy, reading);
  Knobs& knobs = reading.knobs;
  if (knobs.disable && (policy.has_cap() || !policy.host_caps.empty())) {
    overrule(reading, "DISABLE", "it only turns the pool off");
    knobs.disable = false;
    knobs.pool = PoolMode::off;
  }
  reading.warnings.insert(reading.warnings.end(), policy.warnings.begin(), policy.warnings.end());
  if (!policy.mistakes.empty()) {
    reading.warnings.push_back(policy.mistakes.front() +
                               "; GPU memory is refused until that is corrected");
  }
  return reading;
}

}  // namespace vramshim
