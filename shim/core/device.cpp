#include "shim/core/device.h"

#include "pool/capture_gate.h"
#include "shim/core/overhead.h"
#include "shim/core/process.h"
#include "shim/core/terms.h"
#include "shim/core/vendor.h"

namespace vramshim {

Pool make_pool(const DeviceIdentity& identity, Rounding rounding) {
  const Terms terms = settle_terms(identity);
  return {identity, terms.own_cap, policy_for(process::knobs(), identity, rounding),
          terms.membership};
}

Device::Device(Vendor& vendor, const DeviceIdentity& identity)
    : index(identity.index),
      pool(make_pool(identity, vendor.habits.rounding)),
      vendor_pools(vendor, identity.index),
      lasting(vendor, *this, nullptr) {}

Status DeviceContext::evict(Address base, Kind kind) {
  return vendor.within(*this, [&] {
    return vendor.relaxed([&] { return vendor.free(base, is_host_memory(kind)); });
  });
}

DeviceContext* DeviceContext::usable() {
  return handle != nullptr ? this : vendor.any_live_context(device);
}

// No vendor says whether its queries are allowed during a capture.
Status DeviceContext::safely_in_capture(Call query) {
  return CaptureGate::capture_is_open() ? vendor.relaxed(query) : query();
}

Status DeviceContext::synchronize() {
  DeviceContext* context = usable();
  return context == nullptr ? success
                            : vendor.within(*context, [&] { return vendor.synchronize(); });
}

std::optional<DeviceMemory> DeviceContext::memory() {
  DeviceContext* context = usable();
  DeviceMemory memory;
  const auto read = [&] { return safely_in_capture([&] { return vendor.memory(memory); }); };
  if (context == nullptr || vendor.within(*context, read) != success) return std::nullopt;
  return memory;
}

Status DeviceContext::record_event(void*& event, void* stream) {
  return vendor.within(*this, [&] { return vendor.record_event(event, stream); });
}

Status DeviceContext::query_event(void* event) { return vendor.query_event(event); }

bool DeviceContext::fence_all_streams(Fence& fence) {
  return vendor.within(*this, [&] {
    return vendor.fence_all_streams(*this, fence) ? success : not_supported;
  }) == success;
}

size_t DeviceContext::vendor_reserved() {
  size_t bytes = 0;
  safely_in_capture([&] {
    bytes = device.vendor_pools.reserved();
    return success;
  });
  return bytes;
}

size_t DeviceContext::vendor_idle(void* vendor_pool) {
  return minus_or_zero(vendor.pool_reserved(vendor_pool), vendor.pool_used(vendor_pool));
}

void DeviceContext::trim_vendor_pools() { device.vendor_pools.trim(); }

size_t DeviceContext::overhead() { return overhead_of(device); }

Status DeviceContext::fill(Address base, size_t bytes, uint8_t value, const Stream* stream) {
  return vendor.within(*this, [&] {
    if (stream != nullptr) return vendor.fill(base, bytes, value, stream->handle);
    return vendor.relaxed([&] {
      std::unique_lock lock(fill_mutex_);
      Status status =
          fill_stream_ != nullptr ? success : vendor.create_private_stream(fill_stream_);
      void* private_stream = fill_stream_;
      lock.unlock();
      if (status == success) status = vendor.fill(base, bytes, value, private_stream);
      return status == success ? vendor.wait_for_stream(private_stream) : status;
    });
  });
}

void DeviceContext::mark_destroyed() {
  is_alive = is_open_to_peers = false;
  note_destroyed();
  const std::lock_guard lock(fill_mutex_);
  fill_stream_ = nullptr;
}

}  // namespace vramshim
