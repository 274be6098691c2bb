// Statistics, format 1. Fields may be added, never removed or changed in meaning.
#include <nlohmann/json.hpp>

#include "base/run.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

using Json = nlohmann::ordered_json;

Json describe(const Account& account) {
  Json json;
  json["api"] = account.device.api;
  if (!account.device.is_host()) {
    json["index"] = account.device.index;
    json["uuid"] = account.device.uuid;
    json["name"] = account.device.name;
  }
  json["limit_bytes"] = account.ledger.is_capped() ? Json(account.ledger.cap()) : Json();
  json["group"] = account.group.empty() ? Json() : Json(account.group);
  const Totals totals = account.totals();
  const auto put = [&](const char* field, uint64_t value) { json[field] = value; };
  put("live_bytes", totals.live);
  put("peak_live_bytes", account.stats.peak_live);
  put("used_bytes", totals.used);
  put("peak_used_bytes", account.stats.peak_used);
  put("cached_bytes", totals.cached);
  put("reserved_bytes", account.ledger.reserved());
  put("peak_reserved_bytes", account.ledger.peak_reserved());
  put("vendor_reserved_bytes", account.ledger.vendor_reserved());
  put("overhead_bytes", account.ledger.overhead());
  put("overhead_at_peak_bytes", account.ledger.overhead_at_peak());
  put("suballocated_bytes", account.stats.suballocated());
  put("suballocator_idle_bytes", account.stats.suballocator_idle());
  put("spilled_bytes", totals.spilled);
  put("peak_spilled_bytes", totals.peak_spilled);
  put("spills", totals.spills);
  put("allocations", totals.allocations);
  put("frees", totals.frees);
  put("live_allocations", totals.live_allocations());
  put("abandoned_bytes", account.stats.abandoned_bytes);
  put("abandoned_allocations", account.stats.abandoned_allocations);
  put("cache_hits", account.cache_hits());
  put("driver_allocations", account.stats.driver_allocations);
  put("driver_frees", account.stats.driver_frees);
  put("refusals", account.stats.refusals);
  put("last_refused_bytes", account.stats.last_refusal_asked);
  json["driver_seconds"] = static_cast<double>(account.stats.driver_nanoseconds) / second;
  for (size_t reason = 0; reason < miss_names.size(); ++reason) {
    json["misses"][miss_names[reason]] = uint64_t{account.stats.misses[reason]};
  }
  json["kinds"] = Json::object();
  const auto kinds = account.totals_by_kind();
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    if (kinds[kind].allocations == 0) continue;
    json["kinds"][kind_names[kind]]["allocations"] = kinds[kind].allocations;
    json["kinds"][kind_names[kind]]["live_bytes"] = kinds[kind].live;
  }
  return json;
}

std::string summary_json(Accounts accounts, const ProcessIdentity& process) {
  Json json;
  json["format"] = 1;
  json["pid"] = process.pid;
  json["host"] = host_name();
  json["rank"] = process.rank ? Json(*process.rank) : Json();
  json["command"] = process.command;
  json["devices"] = Json::array();
  json["pinned"] = Json::array();
  for (const Account* account : accounts) {
    json[account->device.is_host() ? "pinned" : "devices"].push_back(describe(*account));
  }
  // A command line need not be UTF-8.
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

bool write_summary(ReportFile file, Accounts accounts, const ProcessIdentity& process) {
  const bool as_json = file.pattern.ends_with(".json") || file.pattern.ends_with(".JSON");
  file.writer = &process;
  return file.write(as_json ? summary_json(accounts, process) : summary_text(accounts));
}

}  // namespace vramshim
