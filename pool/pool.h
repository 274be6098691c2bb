// The memory of one device, or one vendor's pinned memory: its thread caches, its backends, and the
// totals that span them. `allocate` is the route of every allocation, and free.h has that of a
// free.
#pragma once

#include <span>

#include "base/invariant.h"
#include "pool/backends/arena.h"
#include "pool/backends/driver_blocks.h"
#include "pool/backends/pass_through.h"
#include "pool/backends/spilled_blocks.h"
#include "pool/backends/vendor_pool.h"
#include "pool/cache_limit.h"
#include "pool/free_estimate.h"
#include "pool/records.h"

namespace vramshim {

// As a vendor's pool would report the memory that we serve in its place.
struct StreamOrderedFigures {
  size_t used = 0;
  size_t peak_used = 0;
  size_t reserved = 0;  // with the part of the cache that such a pool would have kept
  size_t peak_reserved = 0;
  size_t most_ever_used = 0;
  size_t release_threshold = 0;
};

class Pool {
 public:
  Pool(AddressMap& addresses, DeviceIdentity device, size_t cap, Policy policy,
       Membership* membership = nullptr, Publisher* publisher = nullptr);

  Account account;  // written under the pool's lock, apart from each cache's usage
  const Policy policy;

  DriverBlocks driver_blocks{*this};
  Arena arena{*this};
  PassThrough pass_through{*this};
  VendorPool vendor_pool{*this};
  SpilledBlocks spilled_blocks{*this};
  Backend& plain = choose_plain_backend();  // for plain and stream-ordered requests

  // No thread's own. It has the blocks that are never cached and the free pieces of chunks, and its
  // lock is the pool's.
  ThreadCache central{*this, 0};

 private:
  // Before the records, which point into them.
  std::array<std::unique_ptr<ThreadCache>, thread_slots> owned_caches_;

 public:
  Records records;
  CacheLimit cache_limit GUARDED_BY(pool_lock);
  FreeEstimate device_free;  // `is_due` needs no lock
  StreamOrderedFigures stream_ordered GUARDED_BY(pool_lock);
  size_t slack_in_flight GUARDED_BY(pool_lock) = 0;
  size_t evicting GUARDED_BY(pool_lock) = 0;
  size_t given_back GUARDED_BY(pool_lock) = 0;  // ever
  std::atomic<size_t> about_to_ask = 0;         // by the requests that make room beforehand
  // A pool begins to decay by itself, once it caches more than it may keep.
  std::atomic<bool> is_decaying = false;  // written under the lock of the whole

  Status allocate(const Request& request, AllocResult& result) UNDER_NO_LOCK;
  Backend& backend_for(const Request& request, bool despite_capture = false);
  // Whether we serve stream-ordered calls in the place of the vendor's default pool.
  bool serves_async() const { return policy.serves_async && !is_switched_off(); }
  // Serves from the calling thread's cache, if that has a block ready.
  bool hit(Backend& backend, const Request& request, AllocResult& result) UNDER_NO_LOCK;

  // The calling thread's. The first call on a thread needs no lock to be held.
  ThreadCache& own_cache();
  // A backend of chunks takes all that a thread cache holds, so beside it pitched blocks are kept
  // centrally.
  ThreadCache& cache_for(const Request& request) {
    return plain.cuts_chunks && request.kind == Kind::pitched ? central : own_cache();
  }
  // The central one comes first.
  std::span<ThreadCache* const> caches() const { return {caches_.data(), cache_count_}; }
  // Those whose idle blocks are whole allocations, which can be evicted.
  std::span<ThreadCache* const> block_caches() const {
    return plain.cuts_chunks ? caches().first(1) : caches().subspan(1);
  }
  void collect(bool thorough) UNDER_NO_LOCK {
    for (ThreadCache* cache : caches()) cache->collect(thorough);
  }

  void set_user_cap(const UserCap& cap) UNDER_NO_LOCK;

  // From now on nothing is reused; a plain free takes the slow path; no block has slack.
  void switch_off() UNDER_NO_LOCK { add_detour(pool_is_off); }
  void stop_fast_frees() UNDER_NO_LOCK { add_detour(frees_need_more_than_a_wait); }
  void stop_giving_slack() UNDER_NO_LOCK;
  // While the sum of the changes is above 0, every allocation takes the slow path.
  void add_observers(int change) UNDER_NO_LOCK {
    observers_ += change;
    renew_quotas();
  }
  bool is_switched_off() const { return (detours_ & pool_is_off) != 0; }
  bool gives_slack() const { return gives_slack_; }

  // For a thread cache that has passed a quota, and after a capture has begun or ended.
  void renew_quotas() UNDER_NO_LOCK;
  // The same. False while the fast path has a call in the driver.
  bool renew_and_check_quiet() UNDER_NO_LOCK;
  // While one lives, the fast path makes no driver call but a wait.
  class ContextEnding;

  // It may wait for the device until `patience` is up.
  bool release_withheld(Nanoseconds patience = for_ever) UNDER_NO_LOCK {
    return account.stats.withheld > 0 && policy.release_withheld(*this, patience);
  }

  size_t charge_for(const Request& request) const;
  size_t charge_for(Kind kind, size_t bytes, bool vendor_pool_hides_rounding = false) const;
  void charge(size_t size, Kind kind) UNDER_POOL_LOCK {
    account.ledger.commit(size);
    if (kind != Kind::managed) device_free.take(size);
  }
  void uncharge(size_t size, Kind kind) UNDER_POOL_LOCK {
    account.ledger.release(size);
    given_back += size;
    if (kind != Kind::managed) device_free.give_back(size);
  }
  // For a block that its source has back. Its own cache is locked too.
  void note_released(const Block& block) UNDER_POOL_LOCK {
    if (!block.has(not_first_in_chunk)) account.stats.driver_frees += 1;
    block.block_pool->backend->note_released(block);
  }
  void trace_ledger() UNDER_POOL_LOCK;

  size_t resident() const;
  size_t device_room() const UNDER_POOL_LOCK;
  void sample_free_memory_if_due(Context& context) UNDER_NO_LOCK;

  // These need the whole pool.
  size_t spare_slack() const UNDER_POOL_LOCK;
  size_t most_idle() const UNDER_POOL_LOCK;
  Horizon horizon() const UNDER_POOL_LOCK;
  bool any_pending(const Horizon* horizon = nullptr) UNDER_POOL_LOCK;
  void deal_quotas() UNDER_POOL_LOCK;

 private:
  friend class PoolLock;

  Backend& choose_plain_backend();
  ThreadCache& add_cache(size_t slot);
  void add_detour(Detour detour) UNDER_NO_LOCK;
  size_t slack_in_use() const UNDER_POOL_LOCK;
  void deal_stream_ordered_quotas(size_t cached) UNDER_POOL_LOCK;
  bool lacks_headroom() const UNDER_POOL_LOCK { return device_free.bytes() < policy.headroom; }

  std::mutex mutex_;  // taken first by whoever locks every cache, or adds one
  std::array<ThreadCache*, thread_slots> caches_{&central};
  std::atomic<size_t> cache_count_ = 1;
  std::array<std::atomic<ThreadCache*>, thread_slots - 1> cache_of_slot_{};
  std::atomic<uint8_t> detours_;  // those that last
  std::atomic<int> contexts_ending_ = 0;
  std::atomic<int> observers_ = 0;
  std::atomic<bool> gives_slack_ = true;
  bool lacked_headroom_ GUARDED_BY(pool_lock) = false;  // when the quotas were dealt
  bool is_watched_ GUARDED_BY(pool_lock);  // by a group, a user's other processes or a trace
};

class Pool::ContextEnding {
 public:
  explicit ContextEnding(Pool& pool);
  ContextEnding(const ContextEnding&) = delete;
  ~ContextEnding();

 private:
  Pool& pool_;
};

// The pool's lock. Letting go tells the group what has changed, and sees to the quotas. Under it no
// driver call is made.
class SCOPED_CAPABILITY PoolLock {
 public:
  enum Scope {
    central,  // one short lock, however many threads have run
    whole,    // every cache
  };

  [[gnu::always_inline]] explicit PoolLock(Pool& pool, Scope scope = whole)
      ACQUIRE(cache_lock, pool_lock)
      : pool_(pool), scope_(scope) {
    lock();
  }
  // The central cache and one other.
  PoolLock(Pool& pool, ThreadCache& other) ACQUIRE(cache_lock, pool_lock)
      : pool_(pool), scope_(central), other_(&other) {
    lock();
  }
  PoolLock(const PoolLock&) = delete;
  [[gnu::always_inline]] ~PoolLock() RELEASE() { unlock(); }

 private:
  friend class Unlocked;

  [[gnu::always_inline]] void lock() NO_THREAD_SAFETY_ANALYSIS {
    if (scope_ == whole) return lock_whole(pool_);
    if (pool_.account.ledger.membership() != nullptr) [[unlikely]] {
      restore_if_erased(pool_);
    }
    pool_.central.lock();
    if (other_ != nullptr) other_->lock();
  }
  [[gnu::always_inline]] void unlock() NO_THREAD_SAFETY_ANALYSIS {
    if (scope_ == whole) return unlock_whole(pool_);
    ThreadCache& cache = pool_.central;
    bool has_passed_quota = pool_.lacks_headroom() != pool_.lacked_headroom_ ||
                            cache.usage.live > cache.quotas.live.most ||
                            cache.usage.used > cache.quotas.used.most;
    if (other_ != nullptr) {
      has_passed_quota |= other_->may_be_at_new_peak() || cache.may_have_surplus();
      other_->unlock();
    } else if (pool_.is_watched_) [[unlikely]] {
      publish(pool_);
    }
    cache.unlock();
    if (has_passed_quota) pool_.renew_quotas();
  }
  static void lock_whole(Pool& pool);
  static void unlock_whole(Pool& pool);
  static void restore_if_erased(Pool& pool);
  static void publish(Pool& pool);

  Pool& pool_;
  const Scope scope_;
  ThreadCache* const other_ = nullptr;
};

// Lets go of the pool's lock for as long as it lives.
class SCOPED_CAPABILITY Unlocked {
 public:
  [[gnu::always_inline]] explicit Unlocked(PoolLock& lock)
      RELEASE(cache_lock, pool_lock) NO_THREAD_SAFETY_ANALYSIS : lock_(lock) {
    lock_.unlock();
  }
  Unlocked(const Unlocked&) = delete;
  [[gnu::always_inline]] ~Unlocked() RELEASE() { lock_.lock(); }

 private:
  PoolLock& lock_;
};

}  // namespace vramshim
