#include "shim/core/vendor.h"

#include <unistd.h>

#include "base/log.h"
#include "shim/core/background.h"
#include "shim/core/process.h"
#include "shim/core/user_cap.h"
#include "tracker/suballocator.h"
#include "tracker/summary.h"

namespace vramshim {

void Vendor::list_pool(Pool& pool, Context* device) {
  process::note_gpu_use();
  list_account(pool.account);
  list_for_background(pool, device);
  put_user_cap_on_pools();
  constexpr std::array mode_names{"blocks", "arena", "off"};
  log(LogLevel::info, "{}: {} in all, {}, pool {}", device_label(pool.account.device),
      format_size(pool.account.device.total_bytes), cap_phrase(pool.account),
      mode_names[static_cast<size_t>(pool.policy.mode)]);
  add_pool(pool);
}

void Vendor::add_pool(Pool& pool) {
  for (auto& slot : pools_) {
    if (Pool* empty = nullptr; slot.compare_exchange_strong(empty, &pool)) return;
  }
}

Device* Vendor::known_device(int index) {
  return static_cast<size_t>(index) < most_devices ? devices_[index].load() : nullptr;
}

Device* Vendor::device(int index) {
  if (Device* known = known_device(index)) return known;
  const auto identity = static_cast<size_t>(index) < most_devices ? describe(index) : std::nullopt;
  if (!identity) return nullptr;
  Device* first = nullptr;
  try {
    Device& described = device_described_as(*identity);
    if (wait_may_end_early()) described.pool.stop_fast_frees();
    devices_[index].compare_exchange_strong(first, &described);
  } catch (const std::bad_alloc&) {
    leave_out_of_memory_error();
    throw;
  }
  return devices_[index];
}

Device& Vendor::device_described_as(const DeviceIdentity& identity) {
  const Lock lock(mutex_);
  Device*& known = by_index_and_uuid_[{identity.index, identity.uuid}];
  if (known == nullptr) {
    auto* created = new Device(*this, identity);
    list_pool(created->pool, &created->lasting);
    known = created;
  }
  return *known;
}

Device* Vendor::find_device(FunctionRef<bool(Device&)> matches) {
  for (int index = 0; Device* candidate = device(index); ++index) {
    if (matches(*candidate)) return candidate;
  }
  return nullptr;
}

Pool& Vendor::pinned_pool() {
  if (Pool* known = pinned_pool_) return *known;
  const Lock lock(mutex_);
  if (pinned_pool_ == nullptr) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t total = page * static_cast<size_t>(sysconf(_SC_PHYS_PAGES));
    const DeviceIdentity host{quirks.api, DeviceIdentity::pinned_host, {}, {}, total};
    auto* created = new Pool(make_pool(addresses, host, {.small_step = page}));
    list_pool(*created, nullptr);
    pinned_pool_ = created;
  }
  return *pinned_pool_;
}

DeviceContext& Vendor::context(Device& device, void* handle) {
  const Lock lock(mutex_);
  for (DeviceContext* known = newest_context_; known != nullptr; known = known->older) {
    if (&known->device != &device || known->handle != handle) continue;
    known->is_alive = true;
    return *known;
  }
  auto* created = new DeviceContext(*this, device, handle);
  created->older = newest_context_;
  return *(newest_context_ = created);
}

DeviceContext* Vendor::find_live_context(FunctionRef<bool(DeviceContext&)> matches) {
  DeviceContext* context = newest_context_;
  while (context != nullptr && !(context->is_alive && matches(*context))) context = context->older;
  return context;
}

DeviceContext* Vendor::any_live_context(const Device& device) {
  return find_live_context(
      [&](const DeviceContext& context) { return &context.device == &device; });
}

Context& Vendor::owner_on(Device& device, Kind kind) {
  DeviceContext* context = quirks.outlives_context(kind) ? nullptr : any_live_context(device);
  return context != nullptr ? *context : device.lasting;
}

void Vendor::warn_of_caps_without_device() {
  if (has_checked_caps_ || has_checked_caps_.exchange(true)) return;
  if (process::knobs().limit.numbering.contains(quirks.api)) return;  // `run` has checked them
  for (const auto& [index, amount] : process::knobs().limit.by_device) {
    if (describe(index)) continue;
    log(LogLevel::warn,
        "VRAMSHIM_LIMIT names device {0}, but this process has no {1} device {0}: its visible "
        "devices count from 0",
        index, quirks.api);
  }
}

std::vector<Pool*> Vendor::pools() {
  std::vector<Pool*> all;
  for (size_t i = 0; pools_[i] != nullptr; ++i) all.push_back(pools_[i]);
  return all;
}

Vendor::Freed Vendor::free_memory(Address address, FreeCall call, CallOn vendor_call) {
  if (address == 0) return {vendor_call(address), false};
  const BlockInfo block = claim(addresses, address, quirks.interior_pointer_frees);
  if (!block.is_live) {
    graphs.note_free(address);
    for (size_t i = 0; Pool* pool = pools_[i]; ++i) note_graph_free(pool->account, address);
  }
  const Status status = !block.is_live
                            ? vendor_call(block.must_seem_unknown() ? unknown_address() : address)
                        : block.is_spilled() ? spill.free(block, address, call, vendor_call)
                                             : free_claimed(block, address, call, vendor_call);
  return {status, status == invalid_value || (block.is_live && address != block.base)};
}

Status Vendor::free_by_handle(Kind kind, Address handle, Call vendor_call) {
  for (size_t i = 0; Pool* pool = pools_[i]; ++i) {
    if (const BlockInfo block = claim_handle(*pool, kind, handle))
      return give_to_driver(block, vendor_call);
  }
  return vendor_call();
}

}  // namespace vramshim
