#include "shim/nvml/budget.h"

#include "base/log.h"
#include "base/policy/in_force.h"
#include "base/process_knobs.h"
#include "shim/core/user_cap.h"
#include "shim/nvml/identity.h"
#include "shim/vendors.h"

namespace vramshim::nvml {
namespace {

// A cap of nothing needs explaining, even to a process that allocates nothing.
void explain_once(std::string_view fault) {
  static constinit std::atomic<bool> explained = false;
  if (!explained.exchange(true)) log(LogLevel::warn, "{}; NVML shows no memory", fault);
}

// The program may still change its environment before its first CUDA call, so nothing is fixed.
Knobs knobs_so_far() {
  if (process::is_active) {
    const Knobs& knobs = process::knobs();
    explain_cap_of_nothing();
    return knobs;
  }
  const KnobReading reading = read_process_knobs();
  set_log_level(reading.knobs.log);
  for (const auto& [knob, message] : reading.bad_values) {
    const bool caps_devices = knob->name == "LIMIT" || knob->name == "GROUP";
    if (caps_devices && !reading.knobs.disable) explain_once(message);
  }
  for (const std::string& mistake : policy_in_force().mistakes) explain_once(mistake);
  return reading.knobs;
}

Device* device_in_use(const std::string& uuid) {
  for (int index = 0; process::is_active && index < int{Vendor::most_devices}; ++index) {
    Device* device = cuda_vendor().known_device(index);
    if (device != nullptr && device->pool.account.device.uuid == uuid) return device;
  }
  return nullptr;
}

Budget own_budget(Device& device) {
  device.pool.vendor_pool.read(device.lasting);
  const Ledger& ledger = device.pool.account.ledger;
  const size_t cached = device.pool.account.totals().cached;
  follow_user_cap();
  ledger.reap_peers();
  ledger.poll_peers();
  const size_t cap = ledger.cap();
  return {cap, minus_or_zero(cap, ledger.reported_room(cached)), cached + ledger.cached_by_peers()};
}

Budget find_budget(const Knobs& knobs, const DeviceIdentity& identity) {
  if (Device* device = device_in_use(identity.uuid)) return own_budget(*device);
  DeviceIdentity numbered = identity;
  if (!knobs.limit.by_device.empty()) numbered.index = cuda_index(identity.uuid).value_or(-1);
  return prospect(knobs, numbered, cap_asked_for(knobs.limit, numbered));
}

}  // namespace

std::optional<Budget> budget_of(Handle device, size_t total) {
  const Knobs knobs = knobs_so_far();
  const bool may_have_cap = knobs.limit.is_set() || !knobs.group.empty() ||
                            knobs.group_is_malformed || policy_in_force().has_cap();
  if (knobs.disable || !may_have_cap) return std::nullopt;
  const DeviceIdentity identity{"cuda", 0, cuda_uuid(device), {}, total};
  if (identity.uuid.empty()) return std::nullopt;
  const Budget budget = find_budget(knobs, identity);
  return budget.cap == unlimited ? std::nullopt : std::optional(budget);
}

}  // namespace vramshim::nvml
