#include "shim/core/vendor_pools.h"

#include "shim/core/driver.h"

namespace vramshim {

void* VendorPools::default_pool() {
  if (default_pool_ == nullptr) {
    void* pool = driver_.default_pool(device_);
    if (pool != nullptr) add(pool);
    default_pool_ = pool;
  }
  return default_pool_;
}

void* VendorPools::current_pool() {
  void* usual = default_pool();
  return current_may_differ ? driver_.current_pool(device_) : usual;
}

void VendorPools::add(void* pool) {
  const std::lock_guard lock(mutex_);
  pools_.insert(pool);
}

bool VendorPools::has(void* pool) {
  const std::lock_guard lock(mutex_);
  return pools_.contains(pool);
}

void VendorPools::remove(void* pool) {
  const std::lock_guard lock(mutex_);
  if (pool == default_pool_ || pools_.erase(pool) == 0) return;
  for (auto& [base, allocation] : outstanding_) {
    if (allocation.pool != pool) continue;
    allocation.pool = nullptr;
    in_destroyed_pools_ += allocation.bytes;
  }
}

void VendorPools::note_allocation(void* pool, Address base, size_t bytes) {
  if (pool == default_pool_) return;
  const std::lock_guard lock(mutex_);
  outstanding_[base] = {pool, bytes};
}

void VendorPools::note_free(Address base) {
  const std::lock_guard lock(mutex_);
  const auto freed = outstanding_.extract(base);
  if (freed && freed.mapped().pool == nullptr) in_destroyed_pools_ -= freed.mapped().bytes;
}

void VendorPools::forget_all() {
  const std::lock_guard lock(mutex_);
  default_pool_ = nullptr;
  pools_.clear();
  outstanding_.clear();
  in_destroyed_pools_ = 0;
}

size_t VendorPools::reserved() {
  const std::lock_guard lock(mutex_);
  size_t bytes = in_destroyed_pools_ + (graphs_exist ? driver_.graphs_reserved(device_) : 0);
  for (void* pool : pools_) bytes += driver_.pool_reserved(pool);
  return bytes;
}

void VendorPools::trim() {
  const std::lock_guard lock(mutex_);
  driver_.relaxed([&] {
    for (void* pool : pools_) driver_.trim_pool(pool);
    if (graphs_exist) driver_.trim_graphs(device_);
    return success;
  });
}

}  // namespace vramshim
