#include <algorithm>
#include <array>
#include <csignal>
#include <initializer_list>

#include "base/knobs.h"
#include "base/text.h"

namespace vramshim {
namespace {

template <class Value>
bool choose(std::string_view text, Value& target,
            std::initializer_list<std::pair<std::string_view, Value>> choices) {
  const std::string word = lowercase(text);
  for (const auto& [name, value] : choices) {
    if (word != name) continue;
    target = value;
    return true;
  }
  return false;
}

template <class Target, class Value>
bool assign(Target& target, const std::optional<Value>& value) {
  if (!value) return false;
  const Value& given = *value;
  target = given;
  return true;
}

bool parse_switch(std::string_view text, bool& target) {
  return choose(text, target, {{"1", true}, {"on", true}, {"true", true}, {"yes", true}}) ||
         choose(text, target, {{"0", false}, {"off", false}, {"false", false}, {"no", false}});
}

// An amount of 0 or "none" leaves `target` empty. A small bare number is a forgotten unit.
bool parse_optional_amount(std::string_view text, std::optional<Amount>& target) {
  text = unwrapped(text);
  if (means_none(text)) return true;
  const auto amount = parse_amount(text);
  if (!amount) return false;
  if (!amount->is_share() && amount->bytes == 0) return true;
  const bool bare = text.find_first_not_of("0123456789.") == std::string_view::npos;
  if (bare && amount->bytes < MiB) return false;
  target = amount;
  return true;
}

bool parse_device_caps(std::string_view list, std::map<int, Amount>& caps) {
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find(','));
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos) return false;
    const auto device = parse_count(entry.substr(0, equals));
    if (!device || caps.contains(*device)) return false;
    std::optional<Amount> amount;
    if (!parse_optional_amount(entry.substr(equals + 1), amount)) return false;
    if (amount) caps[*device] = *amount;
  }
  return true;
}

bool parse_limit(std::string_view text, Knobs& knobs) {
  Cap& cap = knobs.limit;
  const bool is_list = text.find('=') != std::string_view::npos;
  cap.malformed = is_list ? !parse_device_caps(text, cap.by_device)
                          : !parse_optional_amount(text, cap.everywhere);
  return !cap.malformed;
}

bool parse_host_limit(std::string_view text, Knobs& knobs) {
  knobs.host_limit.malformed = !parse_optional_amount(text, knobs.host_limit.everywhere);
  return !knobs.host_limit.malformed;
}

bool parse_stats(std::string_view text, Knobs& knobs) {
  using enum StatsTarget;
  if (bool on = false; parse_switch(text, on)) {
    knobs.stats = on ? standard_error : off;
  } else if (!choose(text, knobs.stats,
                     {{"auto", automatic}, {"stderr", standard_error}, {"none", off}})) {
    knobs.stats = file;
    knobs.stats_path = text == "-" || lowercase(text) == "stdout" ? "/dev/stdout" : as_path(text);
  }
  return true;
}

bool parse_pool(std::string_view text, Knobs& knobs) {
  using enum PoolMode;
  return choose(text, knobs.pool, {{"blocks", blocks}, {"arena", arena}, {"off", off}, {"0", off}});
}

std::optional<Amount> parse_amount_or_none(std::string_view text) {
  return means_none(text) ? Amount{} : parse_amount(text);
}

bool parse_cache(std::string_view text, Knobs& knobs) {
  return choose(text, knobs.cache, {{"auto", std::nullopt}, {"max", Amount{.bytes = unlimited}}}) ||
         assign(knobs.cache, parse_amount_or_none(text));
}

bool parse_log(std::string_view text, Knobs& knobs) {
  using enum LogLevel;
  return choose(text, knobs.log,
                {{"off", off},
                 {"0", off},
                 {"warn", warn},
                 {"warning", warn},
                 {"info", info},
                 {"debug", debug}});
}

bool parse_fill(std::string_view text, Knobs& knobs) {
  using enum Fill;
  return choose(text, knobs.fill, {{"none", none}, {"zero", zero}, {"poison", poison}});
}

bool parse_check(std::string_view text, Knobs& knobs) {
  if (bool on = false; means_none(text) || parse_switch(text, on)) {
    knobs.check = on ? Check::on : Check::off;
    return true;
  }
  return choose(text, knobs.check, {{"leaks", Check::with_leaks}});
}

// A depth of 1 would show next to nothing, so 1 means "on".
bool parse_stacks(std::string_view text, Knobs& knobs) {
  if (bool on = false; means_none(text) || parse_switch(text, on)) {
    knobs.stack_depth = on ? usual_stack_depth : 0;
    return true;
  }
  const auto depth = parse_count(text);
  return depth <= most_stack_depth && assign(knobs.stack_depth, depth);
}

bool parse_trace(std::string_view text, Knobs& knobs) {
  if (bool on = false; means_none(text) || parse_switch(text, on)) {
    knobs.trace_path = on ? "vramshim.%p.trace" : "";
  } else {
    knobs.trace_path = as_path(text);
  }
  return true;
}

bool parse_trace_limit(std::string_view text, Knobs& knobs) {
  std::optional<Amount> amount;
  if (!parse_optional_amount(text, amount) || (amount && amount->bytes < MiB)) return false;
  knobs.trace_limit = amount ? amount->bytes : unlimited;
  return true;
}

bool parse_signal(std::string_view text, Knobs& knobs) {
  std::string name = lowercase(text);
  if (name.starts_with("sig")) name.erase(0, 3);
  if (means_none(name) || name == "0") return true;
  // Faults and job control are left out: a handler that returns would break them.
  const std::initializer_list<std::pair<std::string_view, int>> named{
      {"usr1", SIGUSR1}, {"usr2", SIGUSR2}, {"hup", SIGHUP},    {"quit", SIGQUIT},
      {"urg", SIGURG},   {"pwr", SIGPWR},   {"rtmin", SIGRTMIN}};
  if (choose(name, knobs.summary_signal, named)) return true;
  const bool is_relative = name.starts_with("rtmin+");
  auto number = parse_count(std::string_view(name).substr(is_relative ? 6 : 0));
  if (!number || *number > SIGRTMAX) return false;
  if (is_relative) *number += SIGRTMIN;
  const bool is_named =
      std::ranges::any_of(named, [&](const auto& signal) { return signal.second == *number; });
  return (is_named || (*number >= SIGRTMIN && *number <= SIGRTMAX)) &&
         assign(knobs.summary_signal, number);
}

bool parse_group(std::string_view text, Knobs& knobs) {
  if (means_none(text)) return true;
  knobs.group_is_malformed = text.find('/') == std::string_view::npos && !is_group_name(text);
  if (!knobs.group_is_malformed) knobs.group = as_path(text);
  return !knobs.group_is_malformed;
}

bool parse_overhead(std::string_view text, Knobs& knobs) {
  if (choose(text, knobs.measure_overhead, {{"measure", true}})) return true;
  std::optional<Amount> amount;
  if (!parse_optional_amount(text, amount) || (amount && amount->is_share())) return false;
  knobs.fixed_overhead = amount ? amount->bytes : 0;
  return true;
}

bool parse_decay(std::string_view text, Knobs& knobs) {
  return choose(text, knobs.decay, {{"auto", std::nullopt}, {"off", 0}, {"none", 0}}) ||
         assign(knobs.decay, parse_duration(text));
}

bool parse_host_cache(std::string_view text, Knobs& knobs) {
  if (lowercase(text) == "auto") return true;
  if (!assign(knobs.host_cache, parse_amount_or_none(text))) return false;
  knobs.host_cache_is_auto = false;
  return true;
}

constexpr std::array table{
    KnobSpec{"LIMIT", "none, a size (8GiB), a share (50%) or a list (0=8G,1=4G)",
             "Cap on each device", parse_limit, true},
    KnobSpec{"STATS", "auto, stderr, stdout, off or a path",
             "Where the summary goes at exit; JSON if the path ends in .json", parse_stats},
    KnobSpec{"POOL", "blocks, arena or off", "How memory is cached; off still caps and counts",
             parse_pool},
    KnobSpec{"CACHE", "auto, max, a size or a share", "How large the cache may get on each device",
             parse_cache},
    KnobSpec{
        "HEADROOM", "a share (5%) or a size", "Device memory that idle blocks leave free",
        [](auto text, Knobs& knobs) { return assign(knobs.headroom, parse_amount_or_none(text)); }},
    KnobSpec{"ASYNC", "vendor or pool", "Who serves stream-ordered allocations",
             [](auto text, Knobs& knobs) {
               return choose(text, knobs.pool_serves_async, {{"vendor", false}, {"pool", true}});
             }},
    KnobSpec{"FREE", "wait or async", "Whether a plain free waits for the device",
             [](auto text, Knobs& knobs) {
               return choose(text, knobs.free_waits, {{"wait", true}, {"async", false}});
             }},
    KnobSpec{"RESERVE", "none, a size (2GiB) or a share (50%)",
             "The arena's first chunk; selects the arena",
             [](auto text, Knobs& knobs) { return parse_optional_amount(text, knobs.reserve); }},
    KnobSpec{"GROW", "none, a size (256MiB) or a share (10%)",
             "The arena's later chunks; selects the arena",
             [](auto text, Knobs& knobs) { return parse_optional_amount(text, knobs.grow); }},
    KnobSpec{"RETRY", "0 or a duration (500ms, 10s)",
             "How long an allocation that does not fit waits for a free",
             [](auto text, Knobs& knobs) { return assign(knobs.retry, parse_duration(text)); }},
    KnobSpec{"SPILL", "none, a size (16GiB) or a share of RAM (25%)",
             "Most host memory to use for allocations that do not fit the device",
             [](auto text, Knobs& knobs) { return parse_optional_amount(text, knobs.spill); }},
    KnobSpec{"FILL", "none, zero or poison", "Contents of new memory", parse_fill},
    KnobSpec{"MANAGED", "count or ignore", "Whether managed memory counts against the cap",
             [](auto text, Knobs& knobs) {
               return choose(text, knobs.count_managed, {{"count", true}, {"ignore", false}});
             }},
    KnobSpec{"HOST_LIMIT", "none, a size (4GiB) or a share (10%)", "Cap on pinned host memory",
             parse_host_limit, true},
    KnobSpec{"HOST_CACHE", "auto, a size (1GiB) or a share",
             "How large the cache of pinned memory may get", parse_host_cache},
    KnobSpec{"STACKS", "0, on or a depth up to 256",
             "Record call stacks, to say who holds memory at a refusal and at exit", parse_stacks},
    KnobSpec{"TRACE", "off or a path", "Record every allocation and free, for vramshim report",
             parse_trace},
    KnobSpec{"TRACE_LIMIT", "none or a size of 1MiB or more (200MiB)",
             "Most that a trace takes on disk; older events are then summed up", parse_trace_limit},
    KnobSpec{"CHECK", "off, on or leaks",
             "Find overruns, writes after a free and bad frees; and leaks too", parse_check},
    KnobSpec{"SIGNAL", "none, USR1, USR2, HUP, QUIT, URG, PWR or RTMIN+N",
             "A signal that prints the summary so far", parse_signal},
    KnobSpec{"GROUP", "none, a name (up to 64 letters, digits and . _ - + @ :) or a path",
             "Processes that share one cap", parse_group, true},
    KnobSpec{"OVERHEAD", "none, measure or a size (300MiB)",
             "Charge the memory of contexts and modules too", parse_overhead},
    KnobSpec{"DECAY", "auto, off or a duration (30s)",
             "Give back blocks that are idle for this long", parse_decay},
    KnobSpec{"PUBLISH", "on or off", "Let top, metrics and trim --all reach the process",
             [](auto text, Knobs& knobs) { return parse_switch(text, knobs.publishes); }},
    KnobSpec{"DISABLE", "0 or 1", "Switch vramshim off",
             [](auto text, Knobs& knobs) { return parse_switch(text, knobs.disable); }},
    KnobSpec{"LOG", "warn, off, info or debug", "Messages on stderr", parse_log},
};

}  // namespace

bool is_group_name(std::string_view name) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789._-+@:";
  return !name.empty() && name.size() <= 64 &&
         lowercase(name).find_first_not_of(allowed) == std::string::npos;
}

std::span<const KnobSpec> knob_table() { return table; }

}  // namespace vramshim
