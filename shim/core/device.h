// A device and its contexts, as the pool sees them.
#pragma once

#include <atomic>

#include "base/mutex.h"
#include "pool/pool.h"
#include "pool/stream.h"
#include "shim/core/vendor_pools.h"

namespace vramshim {

class Vendor;
struct Device;

class DeviceContext : public Context {
 public:
  DeviceContext(Vendor& vendor, Device& device, void* handle);

  Vendor& vendor;
  Device& device;
  void* const handle;
  std::atomic<bool> is_open_to_peers = false;
  DeviceContext* older = nullptr;  // in the vendor's list

  Status evict(Address base, Kind kind) override;
  Status evict_beside_work(Address base, Kind kind, size_t bytes) override;
  std::optional<DeviceMemory> memory() override;
  Status record_event(void*& event, void* stream) override;
  Status query_event(void* event) override;
  bool fence_all_streams(Fence& fence) override;
  bool is_idle() override;
  bool can_evict_without_waiting(Kind kind) override;
  Context* context_of(Stream stream) override;
  bool is_capturing(Stream stream) override;
  void note_success() override;
  OtherContexts other_contexts_rule(Kind kind) override;
  bool all_others(FunctionRef<bool(Context&)> holds) override;
  bool wait_may_end_early() override;
  bool can_afford_fence() override;
  size_t vendor_reserved(bool on_host) override;
  size_t vendor_idle(void* vendor_pool) override;
  Status free_to_vendor_pool(Address base, StreamId stream) override;
  Status pass_free_to_vendor_pool(Address base, bool on_host, Call call) override;
  void trim_vendor_pools(bool on_host) override;
  size_t overhead(bool on_host) override;
  Status spill(const Request& request, AllocResult& result, Refusal& refusal) override;
  Account* device_account() override;

  VendorPools& vendor_pools(bool on_host);

  // In stream order; or, with no stream, before returning and without waiting for other work.
  Status fill(Address base, size_t bytes, uint8_t value, const Stream* stream);

  // For a stream that nothing of the program's is ordered with. The second also waits for it.
  Status with_private_stream(FunctionRef<Status(void* stream)> call);
  Status run_on_private_stream(FunctionRef<Status(void* stream)> queue);

  // The caller is ending it.
  void mark_destroyed();

 private:
  Status synchronize() override;
  // A context that can be made current: this, or for `lasting` any on the device.
  DeviceContext* usable();
  bool probe_finishes_at_once();
  bool all_streams_are_idle();

  Mutex probe_mutex_;  // guards the probe, and is held for 2 ms at most
  Fence probe_ GUARDED_BY(probe_mutex_);
  Mutex private_stream_mutex_;  // guards the stream's creation
  void* private_stream_ GUARDED_BY(private_stream_mutex_) = nullptr;
};

struct Device {
  Device(Vendor& vendor, const DeviceIdentity& identity);

  const int index;
  Pool pool;
  VendorPools vendor_pools;
  DeviceContext lasting;  // owns what outlives every context; its handle is null
};

// A pool for `identity`, as the knobs shape it.
Pool make_pool(AddressMap& addresses, const DeviceIdentity& identity, Rounding rounding);

}  // namespace vramshim
