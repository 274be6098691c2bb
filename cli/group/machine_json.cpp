#include <nlohmann/json.hpp>

#include "cli/group/choice.h"
#include "cli/group/machine.h"

namespace vramshim {
namespace {

using Json = nlohmann::ordered_json;

constexpr int top_format = 1;

std::string dumped(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

Json member_json(const MemberView& member) {
  return {{"pid", member.pid},
          {"uid", member.user},
          {"user", user_name(member.user)},
          {"rank", member.rank ? Json(*member.rank) : Json()},
          {"command", member.command},
          {"in_use_bytes", member.in_use()},
          {"suballocator_idle_bytes", member.suballocator_idle},
          {"cached_bytes", member.totals.cached},
          {"reserved_bytes", member.reserved},
          {"peak_reserved_bytes", member.peak_reserved},
          {"overhead_bytes", member.overhead},
          {"live_bytes", member.totals.live},
          {"allocations", member.totals.allocations},
          {"cache_hits", member.cache_hits},
          {"refusals", member.refusals},
          {"spilled_bytes", member.totals.spilled},
          {"peak_spilled_bytes", member.totals.peak_spilled},
          {"spills", member.totals.spills}};
}

Json size_json(std::optional<size_t> bytes) {
  return bytes && bytes != unlimited ? Json(*bytes) : Json();
}

Json identity_json(const DeviceIdentity& device) {
  return {{"api", device.api},
          {"index", device.index},
          {"uuid", device.uuid},
          {"name", device.name},
          {"total_bytes", device.total_bytes}};
}

Json machine_device_json(const MachineDevice& device) {
  Json json = identity_json(device.identity);
  json.update({{"in_use_bytes", device.ours.in_use},
               {"cached_bytes", device.ours.cached},
               {"not_ours_bytes", size_json(device.not_ours())},
               {"spilled_bytes", device.ours.spilled},
               {"peak_spilled_bytes", device.ours.peak_spilled},
               {"spills", device.ours.spills}});
  return json;
}

Json process_json(const ProcessView& process) {
  const auto seconds = [&](Nanoseconds ProcessView::Idle::* bound) {
    return process.idle ? Json(static_cast<double>(*process.idle.*bound) / second) : Json();
  };
  Json json = member_json(process);
  json.update({{"pid", process.pid_here},
               {"api", process.device.api},
               {"device", process.device.is_host() ? "pinned" : process.device.uuid},
               {"group", process.group.empty() ? Json() : Json(process.group)},
               {"limit_bytes", size_json(process.cap)},
               {"idle_seconds", seconds(&ProcessView::Idle::at_least)},
               {"idle_seconds_at_most", seconds(&ProcessView::Idle::at_most)}});
  return json;
}

Json device_json(const DeviceView& view) {
  const Account& sum = *view.sum;
  Json members = Json::array();
  for (const MemberView& member : view.members) members.push_back(member_json(member));
  Json json = identity_json(sum.device);
  json.update({{"limit_bytes", size_json(view.cap)},
               {"in_use_bytes", view.in_use()},
               {"suballocator_idle_bytes", view.suballocator_idle},
               {"cached_bytes", view.cached},
               {"reserved_bytes", view.reserved},
               {"peak_reserved_bytes", sum.ledger.peak_reserved()},
               {"allocations", sum.totals().allocations},
               {"cache_hits", sum.cache_hits()},
               {"refusals", static_cast<uint64_t>(sum.stats.refusals)},
               {"spilled_bytes", spilled_by_members(view)},
               {"peak_spilled_bytes", sum.totals().peak_spilled},
               {"spills", sum.totals().spills},
               {"members", members}});
  return json;
}

Json name_json(const GroupName& name) {
  return {{"name", name.name},
          {"uid", name.is_shared() ? Json() : Json(name.owner)},
          {"user", name.is_shared() ? Json() : Json(user_name(name.owner))}};
}

}  // namespace

std::string machine_json(const Machine& machine) {
  Json json{{"format", top_format}};
  for (const char* list : {"devices", "pinned", "processes"}) json[list] = Json::array();
  for (const MachineDevice& device : machine.devices) {
    json[device.identity.is_host() ? "pinned" : "devices"].push_back(machine_device_json(device));
  }
  for (const ProcessView& process : machine.processes) {
    json["processes"].push_back(process_json(process));
  }
  const Survey& survey = machine.groups;
  Json groups = Json::array();
  for (const auto& [name, devices] : survey.running) {
    Json group = name_json(name);
    for (const char* list : {"devices", "pinned"}) group[list] = Json::array();
    for (const DeviceView& view : devices) {
      group[view.sum->device.is_host() ? "pinned" : "devices"].push_back(device_json(view));
    }
    groups.push_back(group);
  }
  Json errors = Json::array();
  for (const auto* problems : {&survey.unreadable, &survey.absent}) {
    for (const auto& [name, message] : *problems) {
      errors.emplace_back(name_json(name))["message"] = message;
    }
  }
  json.update({{"groups", groups}, {"errors", errors}});
  return dumped(json) + "\n";
}

}  // namespace vramshim
