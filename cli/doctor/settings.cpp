// The knobs in force, and where each came from.
#include <algorithm>
#include <utility>

#include "cli/doctor/checks.h"

namespace vramshim {
namespace {

// The first of its forms, which may read "a share (5%)".
std::string default_of(const KnobSpec& knob) {
  std::string_view first = knob.forms;
  first = first.substr(0, std::min(first.find(", "), first.find(" or ")));
  first.remove_prefix(first.find('(') + 1);
  return std::string(first.substr(0, first.find(')')));
}

std::string describe(const Cap& cap) {
  std::string text;
  for (const auto& [device, amount] : cap.by_device) {
    text += fmt::format("{} on device {}, ", amount_text(amount), device);
  }
  text += cap.everywhere ? amount_text(*cap.everywhere) : "none";
  return cap.by_device.empty() ? text : text + " on others";
}

// These three can be other than what was typed.
std::string value_of(const KnobSpec& knob, const Knobs& knobs, const std::string& source) {
  if (knob.name == "LIMIT") return describe(knobs.limit);
  if (knob.name == "HOST_LIMIT") return describe(knobs.host_limit);
  if (knob.name == "POOL" && knobs.pool == PoolMode::arena) return "arena";
  const std::string value = source.substr(source.find('=') + 1);
  return source.starts_with(knob_prefix) ? value : value.substr(0, value.rfind(" ("));  // a place
}

void list_defaults(Findings& findings, const KnobReading& reading) {
  constexpr size_t width = 84;
  std::string line = "by default:";
  for (const KnobSpec& knob : knob_table()) {
    if (reading.sources.contains(knob.name)) continue;
    const std::string entry = fmt::format("{}={}", knob.name, default_of(knob));
    if (line.size() + entry.size() > width) {
      findings.add(Finding::fact, "{}", std::exchange(line, " "));
    }
    line += " " + entry;
  }
  findings.add(Finding::fact, "{}", line);
}

}  // namespace

std::string amount_text(const Amount& amount) {
  return amount.is_share() ? fmt::format("{}%", amount.percent) : format_size(amount.bytes);
}

void check_knobs(Findings& findings, const KnobReading& reading) {
  using enum Finding;
  findings.section("Knobs");
  for (const KnobSpec& knob : knob_table()) {
    const auto source = reading.sources.find(knob.name);
    if (source == reading.sources.end() ||
        std::ranges::count(reading.bad_values, &knob, &BadValue::knob) > 0) {
      continue;
    }
    findings.add(fact, "{} is {}, from {}", knob.name,
                 value_of(knob, reading.knobs, source->second), source->second);
  }
  list_defaults(findings, reading);
  for (const auto& [knob, message] : reading.bad_values) {
    findings.add(problem, "{}; {}", message,
                 knob->is_cap ? "what it caps is refused" : "the default is used");
  }
  for (const std::string& warning : reading.warnings) findings.add(note, "{}", warning);
  const Knobs& knobs = reading.knobs;
  const auto& cap = knobs.limit.everywhere;
  if (knobs.reserve && cap && !cap->is_share() && knobs.reserve->bytes > cap->bytes) {
    findings.add(problem, "RESERVE is above LIMIT, so allocations are refused");
  }
  if (reading.knobs.disable) findings.add(problem, "VRAMSHIM_DISABLE turns vramshim off");
}

}  // namespace vramshim
