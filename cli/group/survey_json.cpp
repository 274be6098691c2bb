#include <nlohmann/json.hpp>

#include "cli/group/choice.h"
#include "cli/group/survey.h"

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
          {"refusals", member.refusals}};
}

Json device_json(const DeviceView& view) {
  const Account& sum = *view.sum;
  Json members = Json::array();
  for (const MemberView& member : view.members) members.push_back(member_json(member));
  return {{"api", sum.device.api},
          {"index", sum.device.index},
          {"uuid", sum.device.uuid},
          {"name", sum.device.name},
          {"total_bytes", sum.device.total_bytes},
          {"limit_bytes", view.cap == unlimited ? Json() : Json(view.cap)},
          {"in_use_bytes", view.in_use()},
          {"suballocator_idle_bytes", view.suballocator_idle},
          {"cached_bytes", view.cached},
          {"reserved_bytes", view.reserved},
          {"peak_reserved_bytes", sum.ledger.peak_reserved()},
          {"allocations", sum.totals().allocations},
          {"cache_hits", sum.cache_hits()},
          {"refusals", static_cast<uint64_t>(sum.stats.refusals)},
          {"members", members}};
}

Json name_json(const GroupName& name) {
  return {{"name", name.name},
          {"uid", name.is_shared() ? Json() : Json(name.owner)},
          {"user", name.is_shared() ? Json() : Json(user_name(name.owner))}};
}

}  // namespace

std::string survey_json(const Survey& survey) {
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
  return dumped({{"format", top_format}, {"groups", groups}, {"errors", errors}}) + "\n";
}

}  // namespace vramshim
