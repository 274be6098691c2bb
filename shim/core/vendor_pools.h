// The vendor's own stream-ordered pools and graph memory on one device, or its pools on the host.
// They grow and shrink unseen, so they are charged at the size that they report.
#pragma once

#include <atomic>
#include <map>

#include "base/function_ref.h"
#include "base/mutex.h"
#include "pool/context.h"

namespace vramshim {

class Driver;

class VendorPools {
 public:
  VendorPools(Driver& driver, int device) : driver_(driver), device_(device) {}

  // Until then, every stream-ordered call is about a default pool as the vendor made it.
  static inline constinit std::atomic<bool> are_customised = false;
  static inline constinit std::atomic<bool> current_may_differ = false;
  static inline constinit std::atomic<bool> graphs_exist = false;
  std::atomic<bool> access_was_granted = false;  // to the default pool's memory

  // Null for none.
  void* default_pool();
  void* current_pool();
  bool knows_default_pool() const { return default_pool_ != nullptr; }

  void add(void* pool, bool has_maximum = false);
  bool has(void* pool);
  bool has_maximum(void* pool);
  // A pool that is destroyed lives on, unreadable, until its allocations are freed.
  Status destroy(void* pool, FunctionRef<Status()> vendor_call);
  void note_allocation(void* pool, Address base, size_t bytes);
  Status free(Address base, FunctionRef<Status()> vendor_call);
  void forget_all();

  size_t reserved();
  void trim();

 private:
  struct Listed {
    bool has_maximum = false;
    size_t live = 0;
  };
  struct Outstanding {
    void* pool = nullptr;  // null once destroyed
    size_t bytes = 0;
  };

  bool has_graphs() const { return graphs_exist && device_ >= 0; }

  Driver& driver_;
  int device_;
  std::atomic<void*> default_pool_ = nullptr;
  Mutex mutex_;  // guards what follows, and keeps a pool alive while it is read or trimmed
  std::map<void*, Listed> pools_ GUARDED_BY(mutex_);
  std::map<Address, Outstanding> outstanding_
      GUARDED_BY(mutex_);  // in pools other than the default
  size_t in_destroyed_pools_ GUARDED_BY(mutex_) = 0;
};

}  // namespace vramshim
