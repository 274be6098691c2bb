#include "cli/report/statistics_file.h"

#include <fmt/core.h>

#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/command.h"

namespace vramshim::report {
namespace {

using Json = nlohmann::json;

// The longest command line that Linux takes is well within this.
constexpr size_t largest_statistics = 16 * MiB;

const Json& field(const Json& object, const char* name, Json::value_t type) {
  const auto found = object.find(name);
  if (found != object.end() && found->type() == type) return *found;
  throw CommandError(fmt::format("is damaged: \"{}\" is missing or of the wrong type", name));
}

uint64_t number_field(const Json& object, const char* name) {
  return field(object, name, Json::value_t::number_unsigned).get<uint64_t>();
}

std::string text_field(const Json& object, const char* name) {
  return field(object, name, Json::value_t::string).get<std::string>();
}

bool has_value(const Json& object, const char* name) {
  return object.contains(name) && !object[name].is_null();
}

Statistics::Entry entry_from(const Json& json, bool is_pinned) {
  Statistics::Entry entry;
  entry.device.api = text_field(json, "api");
  entry.device.index =
      is_pinned ? DeviceIdentity::pinned_host : static_cast<int>(number_field(json, "index"));
  if (has_value(json, "limit_bytes")) entry.cap = number_field(json, "limit_bytes");
  entry.peak = number_field(json, "peak_used_bytes");
  entry.peak_reserved = number_field(json, "peak_reserved_bytes");
  // Older files have only the overhead at exit.
  for (const char* name : {"overhead_bytes", "overhead_at_peak_bytes"}) {
    if (has_value(json, name)) entry.overhead_at_peak = number_field(json, name);
  }
  if (has_value(json, "peak_spilled_bytes"))
    entry.peak_spilled = number_field(json, "peak_spilled_bytes");
  entry.leaked = number_field(json, "live_bytes") + number_field(json, "abandoned_bytes");
  entry.allocations = number_field(json, "allocations");
  entry.cache_hits = number_field(json, "cache_hits");
  entry.refusals = number_field(json, "refusals");
  return entry;
}

Statistics statistics_from(const Json& json) {
  if (!json.contains("format") || !json["format"].is_number_unsigned()) {
    throw CommandError("is JSON, but not vramshim's statistics");
  }
  if (const uint64_t format = number_field(json, "format"); format != 1) {
    throw CommandError(
        fmt::format("is in format {}, and this vramshim reads statistics of format 1", format));
  }
  Statistics statistics;
  statistics.pid = static_cast<int>(number_field(json, "pid"));
  statistics.host = text_field(json, "host");
  if (has_value(json, "rank")) statistics.rank = static_cast<int>(number_field(json, "rank"));
  for (const Json& word : field(json, "command", Json::value_t::array)) {
    if (word.is_string()) statistics.command.push_back(word.get<std::string>());
  }
  for (const bool is_pinned : {false, true}) {
    for (const Json& entry : field(json, is_pinned ? "pinned" : "devices", Json::value_t::array)) {
      statistics.entries.push_back(entry_from(entry, is_pinned));
    }
  }
  return statistics;
}

std::string whole_file(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw CommandError(fmt::format("cannot be read: {}", std::strerror(errno)));
  std::string content;
  for (std::array<char, 4096> part{}; file.read(part.data(), part.size()).gcount() > 0;) {
    content.append(part.data(), file.gcount());
    if (content.size() > largest_statistics) {
      throw CommandError("is too large to be vramshim's statistics");
    }
  }
  return content;
}

}  // namespace

Statistics read_statistics(const std::string& path) {
  try {
    return statistics_from(Json::parse(whole_file(path)));
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    throw CommandError(
        fmt::format("'{}' is not whole JSON: {:.200}", path, cause.substr(cause.find(' ') + 1)));
  } catch (const CommandError& error) {
    throw CommandError(fmt::format("'{}' {}", path, error.what()));
  }
}

}  // namespace vramshim::report
