// Choosing cached blocks and giving them back. The driver's free waits for the device, so this
// happens only in a free that waits anyway, to make room, and when the device is idle.
#pragma once

#include "pool/pool.h"
#include "pool/stall.h"

namespace vramshim {

struct StreamScope {
  Context* context = nullptr;
  StreamId stream = default_stream;

  bool operator==(const StreamScope&) const = default;
};

// Blocks on their way back to the driver: out of the cache, but still charged. It is made, filled
// and destroyed under the lock of the whole pool. Any that are not evicted go back into the cache.
class Victims {
 public:
  explicit Victims(Pool& pool) UNDER_POOL_LOCK : pool_(pool) { pool_.plain.merge_cached(); }
  Victims(const Victims&) = delete;
  ~Victims();

  bool empty() const { return taken_.empty(); }
  void take(Block& block) UNDER_POOL_LOCK;
  void take_idle(size_t bytes, FunctionRef<bool(Context*)> may_take = &any_context) UNDER_POOL_LOCK;
  void take_all_idle() UNDER_POOL_LOCK;
  void take_pending(size_t bytes, FunctionRef<bool(const Block&)> may_take) UNDER_POOL_LOCK;

  // These let go of the lock around each driver call.
  Status evict(PoolLock& lock) UNDER_POOL_LOCK;
  // For a caller that would not have waited without us: the device's work may be waiting for it.
  Status evict_for_caller(PoolLock& lock) UNDER_POOL_LOCK;
  size_t freed() const { return freed_; }

  static bool any_context(Context* /*context*/) { return true; }

 private:
  Status evict(PoolLock& lock, FunctionRef<Status(const Block&)> release) UNDER_POOL_LOCK;
  void put_back(Block& block) UNDER_POOL_LOCK;

  Pool& pool_;
  BlockQueue taken_;
  size_t freed_ = 0;
};

// These let go of the lock. The second gives pending blocks and other threads a moment to get on.
void collect_thoroughly(Pool& pool, PoolLock& lock) UNDER_POOL_LOCK;
Status await_pending(Pool& pool, PoolLock& lock, std::optional<Stall>& stall) UNDER_POOL_LOCK;

// After a free that has waited: gives back what is beyond the cache's limit, taking only blocks of
// the context just waited for, or of an idle one.
void trim(Pool& pool, Context& waited_for) UNDER_NO_LOCK;

// Waits for pending blocks, gives back all that can be, and returns the bytes.
size_t release(Pool& pool, std::optional<StreamScope> only = {}) UNDER_NO_LOCK;

}  // namespace vramshim
