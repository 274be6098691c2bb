#include "shim/core/device.h"

#include "shim/core/process.h"
#include "shim/core/vendor.h"

namespace vramshim {

Pool make_pool(const DeviceIdentity& identity, Rounding rounding) {
  const Knobs& knobs = process::knobs();
  const size_t total = identity.total_bytes;
  Policy policy;
  policy.mode = knobs.pool;
  policy.rounding = rounding;
  policy.retry = knobs.retry;
  if (identity.is_host()) {
    if (policy.mode == PoolMode::arena) policy.mode = PoolMode::blocks;
    policy.cache = knobs.host_cache.of(total);
    return {identity, knobs.host_limit.bytes(identity.index, total), policy};
  }
  if (knobs.cache) policy.cache = knobs.cache->of(total);
  policy.headroom = knobs.headroom.of(total);
  policy.arena = {knobs.reserve, knobs.grow};
  return {identity, knobs.limit.bytes(identity.index, total), policy};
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

Status DeviceContext::synchronize() {
  return vendor.within(*this, [&] { return vendor.synchronize(); });
}

std::optional<DeviceMemory> DeviceContext::memory() {
  DeviceContext* usable = handle != nullptr ? this : vendor.any_live_context(device);
  DeviceMemory memory;
  if (usable == nullptr ||
      vendor.within(*usable, [&] { return vendor.memory(memory); }) != success) {
    return std::nullopt;
  }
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

size_t DeviceContext::vendor_reserved() { return device.vendor_pools.reserved(); }

size_t DeviceContext::vendor_idle(void* vendor_pool) {
  return minus_or_zero(vendor.pool_reserved(vendor_pool), vendor.pool_used(vendor_pool));
}

void DeviceContext::trim_vendor_pools() { device.vendor_pools.trim(); }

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
  is_alive = false;
  note_destroyed();
  const std::lock_guard lock(fill_mutex_);
  fill_stream_ = nullptr;
}

}  // namespace vramshim
