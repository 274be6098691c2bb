#include "base/process_knobs.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "base/errno_guard.h"
#include "base/host_memory.h"
#include "base/job.h"
#include "base/policy/in_force.h"
#include "base/policy/knob_rules.h"
#include "base/wording.h"

namespace vramshim {
namespace {

constinit std::atomic<const std::vector<std::string>*> variables_at_load = nullptr;

std::string name_in(std::string_view entry) {
  return std::string(entry.substr(0, entry.find('=')));
}

bool is_part_of_cap(std::string_view entry) {
  constexpr std::array names{"VRAMSHIM_LIMIT",    "VRAMSHIM_HOST_LIMIT", "VRAMSHIM_GROUP",
                             "VRAMSHIM_OVERHEAD", run_limit_variable,    run_devices_variable,
                             run_home_variable,   policy_variable};
  if (entry.find('=') == std::string_view::npos) return false;
  return entry.starts_with(hami_variable) ||
         (entry.starts_with(knob_prefix) && std::ranges::count(names, name_in(entry)) > 0);
}

// What the environment has lost: first from this process's start, then from its job.
class LostVariables {
 public:
  LostVariables() {
    if (const auto* at_load = variables_at_load.load()) add(*at_load);
    const auto mark = JobMark::inherited();
    if (!mark) return;
    const auto lacks_host_cap = [&] { return mark->has_host_cap && !has("VRAMSHIM_HOST_LIMIT"); };
    if (mark->has_launcher() &&
        (!has("VRAMSHIM_GROUP") || !has(run_home_variable) || lacks_host_cap())) {
      const std::vector<std::string> answer = ask_for_variables(mark->launcher);
      if (answer.empty() && (errno == EMFILE || errno == ENFILE)) throw std::bad_alloc();
      add(answer);
    }
    if (const char* typed = std::getenv(run_limit_variable))
      add({fmt::format("VRAMSHIM_LIMIT={}", typed)});
    if (mark->cap) add({"VRAMSHIM_LIMIT=" + exact_text(*mark->cap)});
    if (lacks_host_cap()) {
      warnings.emplace_back(
          "this process is under vramshim run --host-limit, but VRAMSHIM_HOST_LIMIT was dropped "
          "and no launcher answers; so its pinned memory has no cap");
    }
    if (has("VRAMSHIM_GROUP")) return;
    if (mark->launcher == JobMark::per_process && has("VRAMSHIM_LIMIT")) return;
    warnings.push_back(fmt::format(
        "this process is under vramshim run --limit, but its VRAMSHIM_ variables were dropped and "
        "no launcher answers; so {}",
        has("VRAMSHIM_LIMIT") ? "it is capped by itself, apart from the job" : "it has no cap"));
  }

  std::vector<std::string> entries;
  std::vector<std::string> warnings;

 private:
  bool has(const std::string& name) const {
    const char* value = std::getenv(name.c_str());
    return (value != nullptr && *value != '\0') || std::ranges::count(entries, name, name_in) > 0;
  }

  void add(const std::vector<std::string>& offered) {
    for (const std::string& entry : offered) {
      if (is_part_of_cap(entry) && !has(name_in(entry))) entries.push_back(entry);
    }
  }
};

void settle_host_shares(KnobReading& reading) {
  Knobs& knobs = reading.knobs;
  std::optional<Amount>& cap = knobs.host_limit.everywhere;
  if (!cap && !knobs.host_cache.is_share()) return;
  const size_t usable = usable_host_memory();
  knobs.host_cache = {.bytes = knobs.host_cache.of(usable)};
  if (cap) cap = Amount{.bytes = cap->of(usable)};
  if (cap && cap->bytes > usable) {
    reading.warnings.push_back(
        fmt::format("VRAMSHIM_HOST_LIMIT is {}, more than the {} of memory that may be used here, "
                    "so it caps nothing",
                    format_size(cap->bytes), format_size(usable)));
  }
}

std::string further_policy_in(const std::vector<const char*>& environment) {
  const std::string start = std::string(policy_variable) + "=";
  for (const std::string_view entry : environment) {
    if (entry.starts_with(start) && entry != start) {
      return further_policy_path(entry.substr(start.size()));
    }
  }
  return {};
}

}  // namespace

std::vector<std::string> cap_variables() {
  std::vector<std::string> found;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (is_part_of_cap(*entry)) found.emplace_back(*entry);
  }
  return found;
}

void remember_cap_variables() {
  variables_at_load = new std::vector(cap_variables());
  if (const char* policy = std::getenv(policy_variable)) further_policy_path(policy);  // its folder
}

std::string restore_cap_variables() {
  const LostVariables lost;
  for (const std::string& entry : lost.entries) {
    setenv(name_in(entry).c_str(), &entry[entry.find('=') + 1], 1);
  }
  return joined(lost.warnings, "; ");
}

KnobReading read_process_knobs() {
  const ErrnoGuard errno_guard;
  const LostVariables lost;
  std::vector<const char*> environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    environment.push_back(*entry);
  }
  for (const std::string& entry : lost.entries) environment.push_back(entry.c_str());

  const UserPolicy& policy = load_policy(further_policy_in(environment));
  KnobReading reading = read_knobs_under(policy, std::move(environment));
  settle_host_shares(reading);
  reading.warnings.insert(reading.warnings.end(), lost.warnings.begin(), lost.warnings.end());
  const Knobs& knobs = reading.knobs;
  if (!knobs.group_home.empty() && !knobs.group_is_malformed &&
      !is_home_of(knobs.group_home, knobs.group)) {
    reading.warnings.emplace_back(
        "VRAMSHIM_GROUP was changed under vramshim run --limit, so that job's cap is not shared");
  }
  return reading;
}

}  // namespace vramshim
