// One thread slot's part of a pool. A hit, and the free that follows it, touch nothing else.
#pragma once

#include <map>

#include "pool/free_lists.h"
#include "pool/notes.h"
#include "pool/peak_quota.h"
#include "pool/policy.h"

namespace vramshim {

class Pool;

// A thread cache's parts of the pool's totals. While it stays within them, no total can pass its
// peak or its bound, whatever the other thread caches do.
struct Quotas {
  PeakQuota live;
  PeakQuota used;
  PeakQuota stream_ordered;
  size_t slack = 0;
  size_t idle = 0;
  size_t cached = 0;  // beyond this the pool may have something to decay
  bool watch_age = false;
};

// The reasons for which the fast path may have to decline. Each cache has them all in one word.
enum Detour : uint8_t {
  capture_is_open = 1,
  context_is_ending = 2,
  is_observed = 4,  // by the profiler, or to be filled
  pool_is_off = 8,
  frees_need_more_than_a_wait = 16,  // a wait for the block's own context is not enough
  frees_do_not_wait = 32,
};

// The last free made so far in each thread cache. Waiting for later ones too might never end.
struct Horizon {
  std::array<uint64_t, thread_slots> claims{};

  // A free's serial also tells which cache it was made in.
  static size_t cache_of(const Block& pending) { return pending.serial % thread_slots; }
  bool includes(const Block& pending) const { return pending.serial <= claims[cache_of(pending)]; }
};

class alignas(cache_line) ThreadCache {
 public:
  ThreadCache(Pool& pool, size_t number);

  [[gnu::always_inline]] void lock() ACQUIRE(cache_lock) NO_THREAD_SAFETY_ANALYSIS { lock_.lock(); }
  [[gnu::always_inline]] void unlock() RELEASE(cache_lock) NO_THREAD_SAFETY_ANALYSIS {
    lock_.unlock();
  }

  Pool& pool;
  const size_t number;
  Usage& usage;             // written under the lock
  const Rounding rounding;  // of its blocks that have no shape
  const size_t large_mask = rounding.large_step - 1;
  uint8_t detours GUARDED_BY(cache_lock) = UINT8_MAX;
  // The fast path's calls that are in the driver. It takes no pass at the capture gate, and no use
  // of the context.
  int waits GUARDED_BY(cache_lock) = 0;
  int driver_calls GUARDED_BY(cache_lock) = 0;  // all others, but for a free on a stream
  std::atomic<bool> is_recording = false;       // for that one. Set under the lock
  Quotas quotas GUARDED_BY(cache_lock);
  size_t slack GUARDED_BY(cache_lock) = 0;  // in live blocks, beyond the device's own rounding
  uint64_t claims GUARDED_BY(cache_lock);
  FreeLists free_lists GUARDED_BY(cache_lock);
  std::map<const Block*, Notes> notes GUARDED_BY(cache_lock);

  // One with no shape lives for ever; any other, as long as its blocks.
  BlockPool& block_pool(Backend& backend, Context& context,
                        const Shape& shape = {}) UNDER_CACHE_LOCK;
  BlockPool* find_block_pool(Backend& backend, Context& context,
                             const Shape& shape = {}) UNDER_CACHE_LOCK;
  // These are null if the context or the stream has had no plain blocks here.
  BlockPool* find_plain_pool(Context& context) UNDER_CACHE_LOCK;
  StreamCache* find_stream_cache(Context& context, StreamId stream) UNDER_CACHE_LOCK;

  // For a block in no list. Its present cache is locked too.
  void adopt(Block& block, BlockPool& block_pool, Bin* bin) UNDER_CACHE_LOCK {
    ++block_pool.records;
    if (bin != nullptr) ++bin->users;
    if (block.block_pool != nullptr) block.cache->disown(block);
    block.cache = this;
    block.block_pool = &block_pool;
    block.bin = bin;
  }
  void disown(Block& block) UNDER_CACHE_LOCK {
    if (block.bin != nullptr) --block.bin->users;
    BlockPool& left = *std::exchange(block.block_pool, nullptr);
    if (--left.records == 0 && left.shape != Shape{}) erase(left);
  }

  Fit fit_for(Kind kind, size_t bytes, size_t spare_slack) const {
    const size_t rounded = rounding.up(bytes);
    // Pitched blocks of one shape are all alike, and `bytes` is only an estimate.
    if (kind == Kind::pitched) return {0, rounded, unlimited};
    return {bytes, rounded, largest_fit(rounded, spare_slack)};
  }
  // The best cached block: from the stream if the request is stream-ordered and it has one.
  static Block* find(BlockPool& block_pool, Kind kind, StreamId stream,
                     const Fit& fit) UNDER_CACHE_LOCK;

  // These hand out a block that is in no list, and are true if the pool may be at a new peak. The
  // second leaves out slack and the profile.
  bool serve(Block& block, Kind kind, size_t bytes, StreamId stream,
             StackId stack) UNDER_CACHE_LOCK;
  [[gnu::always_inline]] bool hand_out(Block& block, Kind kind, size_t bytes,
                                       StreamId stream) UNDER_CACHE_LOCK {
    Usage& counts = usage;
    block.state = State::live;
    block.requested = bytes;
    block.kind = kind;
    block.stream = stream;
    block.serial = counts.allocations += 1;
    const size_t live = counts.live += bytes;
    const size_t used = counts.used += block.size;
    if (kind != Kind::device) {
      KindUsage& by_kind = counts.kinds[static_cast<size_t>(kind)];
      by_kind.allocations += 1;
      const size_t of_kind = by_kind.live += bytes;
      if (of_kind > quotas.stream_ordered.most && kind == Kind::stream_ordered) return true;
    }
    return used > quotas.used.most || live > quotas.live.most;
  }

  [[gnu::always_inline]] void note_slack(Block& block, size_t rounded) UNDER_CACHE_LOCK {
    if (block.size <= rounded) return;
    block.traits |= has_slack;
    slack += block.size - rounded;
  }
  void begin_profile(Block& block, StackId stack) UNDER_CACHE_LOCK;
  void end_profile(Block& block, Ending ending) UNDER_CACHE_LOCK;

  // A free starts with a claim, which returns the serial that undoing it would need.
  [[gnu::always_inline]] uint64_t claim(Block& block) UNDER_CACHE_LOCK {
    block.state = State::claimed;
    return std::exchange(block.serial, claims += thread_slots);
  }
  // For the holder of a claim, after any time without the lock.
  [[gnu::always_inline]] static bool bury_if_orphaned(Block& block) UNDER_CACHE_LOCK {
    if (block.state != State::orphaned) [[likely]] {
      return false;
    }
    block.state = State::buried;
    return true;
  }
  static void unclaim(Block& block, uint64_t serial) UNDER_CACHE_LOCK {
    if (bury_if_orphaned(block)) return;
    block.state = State::live;
    block.serial = serial;
  }

  // `kind` is the block's, which the fast path knows as a constant.
  [[gnu::always_inline]] void take_back(Block& block, Kind kind,
                                        Ending ending = Ending::freed) UNDER_CACHE_LOCK {
    Usage& counts = usage;
    counts.frees += 1;
    counts.live -= block.requested;
    counts.used -= block.size;
    if (kind != Kind::device) counts.kinds[static_cast<size_t>(kind)].live -= block.requested;
    if (block.has(has_slack | annotated | profiled)) [[unlikely]] {
      take_back_unusual(block, ending);
    }
  }

  // Takes back a block that nothing is using. True if the pool should now be trimmed.
  [[gnu::always_inline]] bool cache_idle(Block& block, Kind kind) UNDER_CACHE_LOCK {
    take_back(block, kind);
    free_lists.link_idle(block);
    const size_t idle = usage.idle += block.size;
    if (idle > quotas.idle) return true;
    return quotas.watch_age && --frees_until_clock_ < 0 && note_time_and_check_age(block);
  }

  // For a block in no list, whose fence is done. Returns it, or the piece that it merged into.
  Block& make_idle(Block& block) UNDER_CACHE_LOCK;
  // Makes idle the pending blocks whose fences are done. Unless `thorough`, it may overlook some.
  void collect(bool thorough) UNDER_NO_LOCK;
  // The same, for the queue of one pending block. The caller has a pass, and the lock is let go.
  void collect_queue_of(Block& pending) UNDER_CACHE_LOCK;
  // Empties the fences that are done, of the blocks freed on one stream, and leaves the blocks
  // there.
  void poll_stream(Context& context, StreamId stream) UNDER_NO_LOCK;

  bool may_be_at_new_peak() const UNDER_CACHE_LOCK {
    return usage.live > quotas.live.most || usage.used > quotas.used.most ||
           stream_ordered_live() > quotas.stream_ordered.most;
  }
  size_t stream_ordered_live() const {
    return usage.kinds[static_cast<size_t>(Kind::stream_ordered)].live;
  }
  bool is_in_driver() const UNDER_CACHE_LOCK { return driver_calls > 0 || is_recording; }
  size_t cached() const { return usage.idle + usage.held_back; }
  bool may_have_surplus() const UNDER_CACHE_LOCK { return cached() > quotas.cached; }
  size_t spare_slack() const UNDER_CACHE_LOCK { return minus_or_zero(quotas.slack, slack); }

 private:
  enum class Polled { done, busy, gone };

  void erase(BlockPool& block_pool) UNDER_CACHE_LOCK;
  void take_back_unusual(Block& block, Ending ending) UNDER_CACHE_LOCK;
  [[gnu::noinline]] void end_notes_and_profile(Block& block, Ending ending) UNDER_CACHE_LOCK;
  bool note_time_and_check_age(Block& newest) UNDER_CACHE_LOCK;
  Polled poll(Block& block) UNDER_CACHE_LOCK;
  void poll_queue(BlockQueue& queue, size_t patience, bool makes_idle) UNDER_CACHE_LOCK;

  SpinLock lock_;
  Holdings& holdings_;
  std::map<std::tuple<Context*, Backend*, Shape>, BlockPool> block_pools_ GUARDED_BY(cache_lock);
  BlockPool* last_found_ GUARDED_BY(cache_lock) = nullptr;
  int frees_until_clock_ GUARDED_BY(cache_lock) = 0;
  int readings_this_tick_ GUARDED_BY(cache_lock) = 0;
};

class SCOPED_CAPABILITY CacheLock {
 public:
  [[gnu::always_inline]] explicit CacheLock(ThreadCache& cache) ACQUIRE(cache_lock)
      : cache_(cache) {
    cache_.lock();
  }
  CacheLock(const CacheLock&) = delete;
  [[gnu::always_inline]] ~CacheLock() RELEASE() { cache_.unlock(); }

 private:
  ThreadCache& cache_;
};

}  // namespace vramshim
