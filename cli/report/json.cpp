// Format 1. Fields may be added, never removed or changed in meaning.
#include "cli/report/json.h"

#include <nlohmann/json.hpp>

#include "cli/report/site_list.h"

namespace vramshim::report {
namespace {

using Json = nlohmann::ordered_json;

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}
Json cap_json(uint64_t cap) { return cap == unlimited ? Json() : Json(cap); }
double seconds(Nanoseconds time) { return static_cast<double>(time) / second; }

Json list_of(const auto& items, const auto& convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

Json device_json(const DeviceIdentity& device) {
  return {{"api", device.api},
          {"index", device.is_host() ? Json() : Json(device.index)},
          {"uuid", device.uuid},
          {"name", device.name},
          {"total_bytes", device.total_bytes}};
}

Json identity_json(const trace::Process& process) {
  return {{"pid", process.pid},
          {"rank", or_null(process.rank)},
          {"host", process.host},
          {"command", process.command}};
}

Json process_json(const Profile::Process& process) {
  Json json = identity_json(process);
  json["trace"] = process.path;
  json["started_at"] = seconds(process.start);
  json["seconds"] = seconds(process.duration);
  json["from_seconds"] = seconds(process.from);
  json["to_seconds"] = seconds(process.to);
  json["finished"] = process.is_finished;
  json["exit_status"] = or_null(process.exit_status);
  return json;
}

// Those that are empty are left out: there may be 100,000 sites.
Json figures_json(const Profile::Figures& figures, bool with_empty, Json json = Json::object()) {
  using Figures = Profile::Figures;
  for (const auto& [name, figure] : {std::pair("at_peak", &Figures::at_peak),
                                     {"at_last_refusal", &Figures::at_failure},
                                     {"at_first_refusal", &Figures::at_first_failure},
                                     {"leaked", &Figures::leaked},
                                     {"abandoned", &Figures::abandoned},
                                     {"suppressed", &Figures::suppressed},
                                     {"allocated", &Figures::allocated}}) {
    const Held& held = figures.*figure;
    if (with_empty || held.count > 0) json[name] = {{"bytes", held.bytes}, {"count", held.count}};
  }
  if (with_empty || figures.growth.count > 0)
    json["growth_bytes_per_minute"] = figures.growth.bytes;
  return json;
}

Json holders_json(const Profile::Figures& total, const std::vector<Profile::SiteUse>& sites,
                  Json json = Json::object()) {
  json["total"] = figures_json(total, true);
  json["sites"] = list_of(sites, [](const Profile::SiteUse& use) {
    return figures_json(use, false, {{"site", use.site}});
  });
  return json;
}

Json sample_json(const Profile::Sample& sample) {
  return {{"seconds", seconds(sample.time)},     {"live_bytes", sample.live},
          {"suballocated_bytes", sample.pieces}, {"suballocator_idle_bytes", sample.idle},
          {"cached_bytes", sample.cached},       {"spilled_bytes", sample.spilled},
          {"overhead_bytes", sample.overhead},   {"limit_bytes", cap_json(sample.cap)}};
}

Json failure_json(const Profile& profile, const Profile::Memory& memory,
                  const Profile::Failure& failure) {
  constexpr std::array refusers{"driver", "cap", "suballocator"};
  constexpr std::array verdicts{"too_many_live", "fragmentation", "outside"};
  Json json = sample_json(failure.when);
  json["asked_bytes"] = failure.asked;
  json["kind"] = kind_names[static_cast<size_t>(failure.kind)];
  json["site"] = failure.site;
  json["refused_by"] = refusers[static_cast<size_t>(failure.refuser)];
  json["not_ours_bytes"] = or_null(failure.not_ours);
  json["other_members_bytes"] = failure.by_peers;
  json["allocations_after"] = failure.allocations_after;
  const auto shortage = profile.shortage_at(memory, failure);
  json["cause"] = shortage ? Json(verdicts[static_cast<size_t>(verdict_on(*shortage))]) : Json();
  json["explanation"] = shortage ? Json(verdict_phrase(memory.suballocator, *shortage)) : Json();
  return json;
}

Json memory_json(const Profile& profile, const Profile::Memory& memory) {
  const auto failure = [&](size_t index) {
    return memory.failures.empty() ? Json() : failure_json(profile, memory, memory.failures[index]);
  };
  const auto full = memory.full_at();
  const Json phases = list_of(memory.phases, [](const Profile::Phase& phase) {
    return Json{{"name", phase.name},
                {"count", phase.count},
                {"seconds", seconds(static_cast<Nanoseconds>(phase.time))},
                {"peak_bytes", phase.peak}};
  });
  const Json spill_sites = list_of(memory.spill_sites, [](const Profile::SiteUse& use) {
    return Json{{"site", use.site}, {"bytes", use.spilled.bytes}, {"count", use.spilled.count}};
  });
  return holders_json(
      memory.total, memory.sites,
      {{"process", memory.process},
       {"device", device_json(memory.device)},
       {"suballocator", memory.suballocator.empty() ? Json() : Json(memory.suballocator)},
       {"peak", sample_json(memory.peak)},
       {"peak_suballocated_bytes", memory.peak_pieces},
       {"peak_spilled_bytes", memory.peak_spilled},
       {"spills", memory.total.spilled.count},
       {"spill_sites", spill_sites},
       {"refusals", memory.refusals},
       {"retries", memory.retries},
       {"out_of_memory", memory.is_out_of_memory()},
       {"first_refusal", failure(0)},
       {"last_refusal", failure(memory.failures.size() - 1)},
       {"full_at_seconds", full ? Json(seconds(*full)) : Json()},
       {"phases", phases}});
}

Json statistics_json(const Statistics& process) {
  Json json = identity_json(process);
  json["memories"] = list_of(process.entries, [](const Statistics::Entry& entry) {
    return Json{{"device", device_json(entry.device)},
                {"limit_bytes", cap_json(entry.cap)},
                {"peak_used_bytes", entry.peak},
                {"peak_reserved_bytes", entry.peak_reserved},
                {"leaked_bytes", entry.leaked},
                {"allocations", entry.allocations},
                {"cache_hits", entry.cache_hits},
                {"refusals", entry.refusals},
                {"peak_spilled_bytes", entry.peak_spilled},
                {"overhead_at_peak_bytes", entry.overhead_at_peak}};
  });
  return json;
}

Json location_json(const Profile::Location& location) {
  return {{"function", location.function},  {"file", location.file},
          {"line", location.line},          {"library", location.library},
          {"address", location.address},    {"python", location.is_python},
          {"inlined", location.is_inlined}, {"own", location.is_own}};
}

}  // namespace

std::string render_json(const Profile& profile, const std::vector<Statistics>& statistics) {
  Json json{{"format", 1}, {"notes", profile.notes}};
  json["processes"] = list_of(profile.processes, process_json);
  json["memories"] =
      list_of(profile.memories, [&](const auto& memory) { return memory_json(profile, memory); });
  json["all_devices"] = holders_json(profile.devices.total, profile.devices.sites);
  json["all_pinned"] = holders_json(profile.pinned.total, profile.pinned.sites);
  json["sites"] = list_of(profile.sites, [&](const Profile::Site& site) {
    return Json{{"frames", site.frames}, {"own", site.own}, {"library", library_of(profile, site)}};
  });
  json["frames"] = list_of(profile.locations, location_json);
  json["statistics"] = list_of(statistics, statistics_json);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace vramshim::report
