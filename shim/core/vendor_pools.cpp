#include "shim/core/vendor_pools.h"

#include "shim/core/driver.h"

namespace vramshim {

void* VendorPools::default_pool() {
  if (default_pool_ == nullptr) {
    void* pool = driver_.read_relaxed([&] { return driver_.default_pool(device_); });
    if (pool != nullptr) add(pool);
    default_pool_ = pool;
  }
  return default_pool_;
}

void* VendorPools::current_pool() {
  void* usual = default_pool();
  if (!current_may_differ) return usual;
  return driver_.read_relaxed([&] { return driver_.current_pool(device_); });
}

void VendorPools::add(void* pool, bool has_maximum) {
  const Lock lock(mutex_);
  pools_.try_emplace(pool, Listed{has_maximum});
}

bool VendorPools::has_maximum(void* pool) {
  const Lock lock(mutex_);
  const auto listed = pools_.find(pool);
  return listed != pools_.end() && listed->second.has_maximum;
}

bool VendorPools::has(void* pool) {
  const Lock lock(mutex_);
  return pools_.contains(pool);
}

Status VendorPools::destroy(void* pool, Call vendor_call) {
  Lock lock(mutex_);
  auto unlisted = pools_.extract(pool);
  lock.unlock();
  const Status status = vendor_call();
  lock.lock();
  if (status != success) {
    pools_.insert(std::move(unlisted));
    return status;
  }
  for (auto& [base, allocation] : outstanding_) {
    if (allocation.pool != pool) continue;
    allocation.pool = nullptr;
    in_destroyed_pools_ += allocation.bytes;
  }
  return success;
}

void VendorPools::note_allocation(void* pool, Address base, size_t bytes) {
  if (pool == default_pool_) return;
  are_customised = true;
  const Lock lock(mutex_);
  outstanding_[base] = {pool, bytes};
  if (const auto listed = pools_.find(pool); listed != pools_.end()) listed->second.live += bytes;
}

// Struck out first, since the address can be given out again before the call returns.
Status VendorPools::free(Address base, Call vendor_call) {
  Lock lock(mutex_);
  auto freed = outstanding_.extract(base);
  lock.unlock();
  const Status status = vendor_call();
  if (!freed) return status;
  lock.lock();
  if (status != success) {
    outstanding_.insert(std::move(freed));
  } else if (freed.mapped().pool == nullptr) {
    in_destroyed_pools_ -= freed.mapped().bytes;
  } else if (const auto listed = pools_.find(freed.mapped().pool); listed != pools_.end()) {
    listed->second.live = minus_or_zero(listed->second.live, freed.mapped().bytes);
  }
  return status;
}

void VendorPools::forget_all() {
  const Lock lock(mutex_);
  default_pool_ = nullptr;
  pools_.clear();
  outstanding_.clear();
  in_destroyed_pools_ = 0;
}

size_t VendorPools::reserved() {
  const Lock lock(mutex_);
  if (pools_.empty() && !has_graphs()) return in_destroyed_pools_;
  size_t bytes = in_destroyed_pools_;
  driver_.relaxed([&]() REQUIRES(mutex_) {
    if (has_graphs()) bytes += driver_.graphs_reserved(device_);
    // A kind of pool that cannot be read must not be free of charge.
    for (const auto& [pool, listed] : pools_)
      bytes += std::max(driver_.pool_reserved(pool), listed.live);
    return success;
  });
  return bytes;
}

void VendorPools::trim() {
  const Lock lock(mutex_);
  driver_.relaxed([&]() REQUIRES(mutex_) {
    for (const auto& [pool, listed] : pools_) driver_.trim_pool(pool);
    if (has_graphs()) driver_.trim_graphs(device_);
    return success;
  });
}

}  // namespace vramshim
