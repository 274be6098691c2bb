// The settings. One table yields their parsing, the command's flags and its help.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace vramshim {

enum class LogLevel { off, warn, info, debug };
enum class PoolMode { blocks, arena, off };
enum class StatsTarget { automatic, standard_error, off, file };
enum class Fill { none, zero, poison };
enum class Check { off, on, with_leaks };

constexpr int usual_stack_depth = 64;
constexpr int most_stack_depth = 256;

struct Cap {
  std::optional<Amount> everywhere;
  std::map<int, Amount> by_device;  // outranks `everywhere`
  bool malformed = false;           // refuses everything: a typo must never lift a cap
  // For each API, the UUIDs in the order that whoever typed the list saw them. Where an API is
  // missing, the indices are this process's own.
  std::map<std::string, std::vector<std::string>> numbering;

  bool is_set() const { return malformed || everywhere || !by_device.empty(); }
  size_t bytes(int device, size_t device_total) const;
  // The index by which the list knows a device, or -1.
  int listed_index(const std::string& api, const std::string& uuid, int own_index) const;
  // Under a cap the device looks no larger than that cap, so a share is taken of it.
  void take_shares_of(const Cap& outer);
};

struct Knobs {
  Cap limit;
  StatsTarget stats = StatsTarget::automatic;
  std::string stats_path;
  PoolMode pool = PoolMode::blocks;
  std::optional<Amount> cache;  // empty: the allowance follows reuse
  Amount headroom{.percent = 5};
  bool publishes = true;
  bool disable = false;
  LogLevel log = LogLevel::warn;
  bool pool_serves_async = false;
  bool free_waits = true;
  std::optional<Amount> reserve;
  std::optional<Amount> grow;
  Nanoseconds retry = 0;
  std::optional<Amount> spill;
  Fill fill = Fill::none;
  bool count_managed = true;
  Cap host_limit;
  Amount host_cache{.bytes = 256 * MiB};
  bool host_cache_is_auto = true;  // then idle blocks decay
  int stack_depth = 0;
  std::string trace_path;
  size_t trace_limit = unlimited;
  Check check = Check::off;
  std::string check_patterns;     // the value of `check_patterns_variable`
  std::string check_faults_path;  // and of `check_faults_variable`
  int summary_signal = 0;
  std::string group;  // a name, or with a '/' in it a path
  bool group_is_malformed = false;
  std::string group_home;  // the value of `run_home_variable`
  bool measure_overhead = false;
  size_t fixed_overhead = 0;
  std::optional<Nanoseconds> decay;  // 0: off. Empty: only what is beyond the starting allowance

  bool has_cap() const { return limit.is_set() || host_limit.is_set() || !group.empty(); }
  bool device_cap_is_mistyped() const { return limit.malformed || group_is_malformed; }
  bool is_profiling() const { return stack_depth > 0 || !trace_path.empty(); }
};

struct KnobSpec {
  std::string_view name;   // after the prefix
  std::string_view forms;  // the default first
  std::string_view meaning;
  bool (*parse)(std::string_view value, Knobs& knobs);
  bool is_cap = false;

  std::string variable() const;
  std::string flag() const;
  // What to tell someone who gave this bad value.
  std::string advice(std::string_view value) const;
};

constexpr std::string_view knob_prefix = "VRAMSHIM_";
// HAMi's cap. With _N added it is for device N.
constexpr const char* hami_variable = "CUDA_DEVICE_MEMORY_LIMIT";
// Holds the warnings that `vramshim run` has given, so that its processes do not repeat them.
constexpr const char* warned_variable = "VRAMSHIM_WARNED";
// What `vramshim run` saw: the cap as it left it, a Cap's `numbering`, and where its group is.
constexpr const char* run_limit_variable = "VRAMSHIM_RUN_LIMIT";
constexpr const char* run_devices_variable = "VRAMSHIM_RUN_DEVICES";
constexpr const char* run_home_variable = "VRAMSHIM_RUN_HOME";
// From `vramshim check`: the patterns to suppress, one a line, and the file to add each fault to.
constexpr const char* check_patterns_variable = "VRAMSHIM_RUN_PATTERNS";
constexpr const char* check_faults_variable = "VRAMSHIM_RUN_FAULTS";

std::span<const KnobSpec> knob_table();
const KnobSpec& knob_named(std::string_view name);  // which must be in the table

struct BadValue {
  const KnobSpec* knob;
  std::string message;
};

struct KnobReading {
  Knobs knobs;
  std::vector<BadValue> bad_values;
  std::vector<std::string> warnings;
  // By the knob's name: the variables, as NAME=value, that moved it from its default.
  std::map<std::string_view, std::string> sources;
  std::string warned;  // the value of `warned_variable`

  std::vector<std::string> fresh_warnings() const;
};

// Whether `name` can name a private group.
bool is_group_name(std::string_view name);

// `environment` is laid out like environ.
KnobReading read_knobs(const char* const* environment);

}  // namespace vramshim
