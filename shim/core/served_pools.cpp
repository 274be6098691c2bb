#include "shim/core/served_pools.h"

#include <cstring>

#include "pool/decay.h"
#include "pool/figures.h"
#include "shim/core/process.h"
#include "shim/core/route.h"

namespace vramshim {
namespace {

enum PoolAttribute { release_threshold = 4, reserved_now, reserved_high, used_now, used_high };

// Null unless we have served in the place of `pool`.
Pool* serving_for(Vendor& vendor, void* pool) {
  if (!process::knobs().pool_serves_async) return nullptr;
  for (Pool* ours : vendor.pools()) {
    const Account& account = ours->account;
    Device* device = vendor.known_device(account.device.index);
    if (device != nullptr &&
        account.totals_by_kind()[static_cast<size_t>(Kind::stream_ordered)].allocations > 0 &&
        device->vendor_pools.default_pool() == pool) {
      return ours;
    }
  }
  return nullptr;
}

}  // namespace

// The vendor's pool and ours may have had their peaks at different times, so that sum can be high.
Status get_pool_attribute(Vendor& vendor, void* pool, int attribute, void* value,
                          Call vendor_call) {
  const Status status = vendor_call();
  if (status != success || attribute < reserved_now || attribute > used_high) return status;
  if (Pool* ours = serving_for(vendor, pool)) {
    const StreamOrderedFigures own = stream_ordered_figures(*ours);
    const std::array added{own.reserved, own.peak_reserved, own.used, own.peak_used};
    uint64_t bytes = 0;
    std::memcpy(&bytes, value, sizeof bytes);
    bytes += added[attribute - reserved_now];
    std::memcpy(value, &bytes, sizeof bytes);
  }
  return status;
}

Status set_pool_attribute(Vendor& vendor, void* pool, int attribute, const void* value,
                          Call vendor_call) {
  const Status status = vendor_call();
  if (status == success && attribute == release_threshold && process::knobs().pool_serves_async) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, value, sizeof bytes);
    // It is mostly set before the first allocation.
    const auto owns = [&](Device& device) { return pool == device.vendor_pools.default_pool(); };
    if (Device* owner = vendor.find_device(owns)) {
      const PoolLock lock(owner->pool);
      owner->pool.stream_ordered.release_threshold = bytes;
    }
  }
  if (status != success || (attribute != reserved_high && attribute != used_high)) return status;
  if (Pool* ours = serving_for(vendor, pool)) {
    const PoolLock lock(*ours);  // letting go of it raises the peak to the present figure
    (attribute == used_high ? ours->stream_ordered.peak_used : ours->stream_ordered.peak_reserved) =
        0;
  }
  return status;
}

Status trim_pool_to(Vendor& vendor, void* pool, size_t keep, Call vendor_call) {
  route->before_vendor_pool_shrinks();
  const Status status = vendor_call();
  if (Pool* ours = status == success ? serving_for(vendor, pool) : nullptr) {
    trim_without_waiting(*ours, minus_or_zero(keep, stream_ordered_figures(*ours).used));
  }
  return status;
}

}  // namespace vramshim
