#include "cli/replay/settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "cli/command.h"

namespace vramshim::replay {
namespace {

using Affects = Setting::Affects;

struct Choice {
  std::string knob;
  std::string value;
};

constexpr const char* cache_price =
    "Other processes find less memory free, and a framework's empty_cache() no longer empties it.";
constexpr const char* arena_price =
    "Memory cannot be shared by IPC, and a live piece pins its chunk, so a run that allocates in "
    "another order may need more.";
constexpr const char* async_price =
    "Stream-ordered memory dies with its context and ignores the vendor pool's settings; the calls "
    "saved there went to that pool, which is quicker than the driver.";

Setting make_setting(const std::vector<Choice>& choices, Affects affects, std::string price) {
  Setting setting{{}, {}, affects, std::move(price)};
  for (const auto& [name, value] : choices) {
    const KnobSpec& knob = knob_named(name);
    knob.parse(value, setting.knobs);
    setting.flags += fmt::format("{}{} {}", setting.flags.empty() ? "" : " ", knob.flag(), value);
  }
  return setting;
}

}  // namespace

std::vector<Setting> settings_for(const Recording& recording) {
  bool was_async = false;
  bool uses_vendor_pool = false;
  bool nears_headroom = false;
  size_t ample_host_cache = 0;
  for (const Script& script : recording.scripts) {
    was_async |= script.has_stream_ordered;
    uses_vendor_pool |= script.peak_in_vendor_pool > 0;
    if (script.device.is_host()) {
      ample_host_cache = std::max(ample_host_cache, round_up(2 * script.peak_used, 256 * MiB));
    } else {
      nears_headroom |= script.peak_used > script.device.total_bytes / 4 * 3;
    }
  }

  const Choice async{"ASYNC", "pool"};
  const Choice arena{"POOL", "arena"};
  const Choice cache{"CACHE", "max"};
  std::vector<Setting> settings;
  const auto add = [&](std::vector<Choice> choices, Affects affects, const std::string& price) {
    if (was_async) choices.push_back(async);
    settings.push_back(make_setting(choices, affects, price));
  };
  add({}, Affects::both, "");
  add({cache}, Affects::devices, cache_price);
  if (nears_headroom) add({cache, {"HEADROOM", "0"}}, Affects::devices, cache_price);
  if (uses_vendor_pool && !was_async) add({async}, Affects::devices, async_price);
  add({arena}, Affects::devices, arena_price);
  if (uses_vendor_pool && !was_async) {
    add({arena, async}, Affects::devices, fmt::format("{} {}", arena_price, async_price));
  }
  if (ample_host_cache > Knobs().host_cache.bytes) {
    add({{"HOST_CACHE", size_flag(ample_host_cache)}}, Affects::host,
        "That much more of the host's RAM can stay pinned.");
  }
  settings.push_back(
      make_setting({{"POOL", "off"}}, Affects::both, "Every call goes to the driver."));
  return settings;
}

Cap read_limit(const std::string& limit) {
  const KnobSpec& knob = knob_named("LIMIT");
  Knobs knobs;
  if (unwrapped(limit).empty() || !knob.parse(unwrapped(limit), knobs)) {
    throw CommandError(fmt::format("--limit '{:.200}' is not valid: give {}", limit, knob.forms));
  }
  return knobs.limit;
}

std::string size_flag(size_t bytes) {
  if (bytes % GiB == 0) return fmt::format("{}GiB", bytes / GiB);
  if (bytes % MiB == 0) return fmt::format("{}MiB", bytes / MiB);
  return fmt::format("{}B", bytes);
}

}  // namespace vramshim::replay
