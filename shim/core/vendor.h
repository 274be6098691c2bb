// One vendor's devices, contexts and pinned memory in this process. Never destroyed.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "pool/free.h"
#include "shim/core/device.h"
#include "shim/core/driver.h"
#include "shim/core/graphs.h"
#include "shim/core/spill.h"
#include "shim/core/stream_list.h"

namespace vramshim {

// What we cannot place goes to the vendor uncounted, which one passing failure must not bring
// about.
auto* insist(const auto& look_up) {
  auto* found = look_up();
  return found != nullptr ? found : look_up();
}

class Vendor : public Driver {
 public:
  static constexpr size_t most_devices = 256;

  Vendor(const Quirks& quirks, AddressMap& addresses) : quirks(quirks), addresses(addresses) {}

  const Quirks quirks;
  AddressMap& addresses;  // of all its devices, and of its pinned memory
  StreamList streams;
  Graphs graphs{*this};
  Spill spill{*this};
  VendorPools host_pools{*this, DeviceIdentity::pinned_host};
  VendorPools managed_pools{*this, DeviceIdentity::pinned_host};  // only listed, never read

  // Null if the vendor knows no such device.
  Device* device(int index);
  // For memory that is taken beneath the vendor's API. `device` will give the same one, if the
  // vendor describes it alike.
  Device& device_described_as(const DeviceIdentity& identity);
  Device* find_device(FunctionRef<bool(Device&)> matches);
  Pool& pinned_pool();
  // Also for a device that we have yet to meet.
  ContextLock& context_lock(int device) {
    return context_locks_[static_cast<size_t>(device) % most_devices];
  }

  // Finds, makes or revives it.
  DeviceContext& context(Device& device, void* handle);
  DeviceContext* find_live_context(FunctionRef<bool(DeviceContext&)> matches);
  virtual DeviceContext* any_live_context(const Device& device);

  // For memory on a named device, whichever context is current.
  Context& owner_on(Device& device, Kind kind);

  // Once: a cap for a device that is not there caps nothing.
  void warn_of_caps_without_device();

  std::vector<Pool*> pools();
  // For one that the user knows nothing of.
  void add_pool(Pool& pool);
  Device* known_device(int index);

  // The routes of a free. `vendor_call` is the call that the program made.
  struct Freed {
    Status status;
    bool is_bad;  // the vendor rejects the pointer, or takes it for the block that it lies in
  };
  Freed free_memory(Address address, FreeCall call, CallOn vendor_call);
  Status free_by_handle(Kind kind, Address handle, Call vendor_call);

 private:
  void list_pool(Pool& pool, Context* device);

  std::array<ContextLock, most_devices> context_locks_;
  Mutex mutex_;  // guards all writing here; no driver call is made under it
  std::array<std::atomic<Device*>, most_devices> devices_{};
  std::map<std::pair<int, std::string>, Device*> by_index_and_uuid_ GUARDED_BY(mutex_);
  std::array<std::atomic<Pool*>, 2 * most_devices + 3> pools_{};  // ends with a null
  std::atomic<Pool*> pinned_pool_ = nullptr;
  std::atomic<bool> has_checked_caps_ = false;
  std::atomic<DeviceContext*> newest_context_ = nullptr;
};

}  // namespace vramshim
