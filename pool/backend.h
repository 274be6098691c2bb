// A source of memory. The pool knows a backend only by this interface, and `Pool::backend_for`
// chooses one for each request.
#pragma once

#include <mutex>

#include "pool/block.h"
#include "pool/request.h"

namespace vramshim {

struct Attempt;
class Pool;

// What one try at an allocation will take.
struct Plan {
  size_t needed = 0;     // the least that it can be charged
  size_t size = needed;  // what we would like it to be: padded, or a chunk
  size_t least_asked = 0;
  size_t asked = least_asked;  // of the driver, for a block of that size
  uint8_t growth = 0;          // not 0 if it was padded, as for a buffer that grows
  uint8_t traits = 0;
  bool is_reserve = false;

  bool has_extra() const { return size > needed; }
  void drop_extra() {
    size = needed;
    asked = least_asked;
  }
};

class Backend {
 public:
  Backend(Pool& pool, bool is_cacheable, bool cuts_chunks = false)
      : is_cacheable(is_cacheable), cuts_chunks(cuts_chunks), pool_(pool) {}
  Backend(const Backend&) = delete;
  virtual ~Backend() = default;

  // Whether its blocks stay in the thread caches when they are freed. A miss then locks the whole
  // pool, where others lock only the central cache.
  const bool is_cacheable;
  // Whether its blocks are pieces of larger allocations, the chunks. Only a whole chunk can be
  // evicted, so a thread cache gives its pieces back to the backend, which keeps them centrally.
  const bool cuts_chunks;

  // The steps of one try, in order. The first may return a lock, which is kept until the try ends.
  virtual std::unique_lock<std::mutex> prepare(Attempt& attempt) UNDER_NO_LOCK;
  // False if it must be prepared again.
  virtual bool plan(Attempt& attempt) UNDER_POOL_LOCK = 0;
  virtual Status acquire(Attempt& attempt) UNDER_NO_LOCK;
  // Charges the new block, and hands it out.
  virtual void commit(Attempt& attempt, Block& block) UNDER_POOL_LOCK;

  // Gives a cached block back to its source. Unless `may_wait`, it avoids a wait if it can.
  virtual Status release(const Block& block, bool may_wait) UNDER_NO_LOCK;
  // The source has the block back, by whatever route.
  virtual void note_released(const Block& block) UNDER_POOL_LOCK;

  // For a cacheable one. The sizes of its blocks in the thread caches:
  virtual Rounding rounding() const;
  // After the thread's own cache has missed: serves from what needs no lock of the whole pool.
  virtual bool refill(ThreadCache& own, const Request& request, AllocResult& result) UNDER_NO_LOCK;
  // The best block in any cache, and the handing of it to the calling thread.
  virtual Block* find(const Request& request) UNDER_POOL_LOCK;
  virtual AllocResult serve(Block& block, const Request& request) UNDER_POOL_LOCK;
  // What a block must be like to serve the request, with this much slack to spare.
  virtual Fit fit_for(const Request& request, size_t spare_slack) const;

  // For one that cuts chunks.
  BlockQueue free_chunks GUARDED_BY(pool_lock);
  // For a central piece in no list, idle since `time`. Returns the one that it merged into.
  virtual Block& add_free(Block& block, Nanoseconds /*time*/) UNDER_POOL_LOCK { return block; }
  // These two need the whole pool. The first takes back the pieces in every thread cache.
  virtual void merge_cached() UNDER_POOL_LOCK {}
  // Makes one pending block of each chunk that has no live piece and waits only for its own
  // context.
  virtual void join_unused_chunks() UNDER_POOL_LOCK {}
  virtual void note_context_ended() UNDER_POOL_LOCK {}
  virtual void log_map() UNDER_NO_LOCK {}  // at the debug level

  struct Chunk {
    Address base = 0;
    size_t size = 0;
  };
  // The one that a setting keeps from decaying, if any.
  virtual Chunk kept_chunk() const UNDER_POOL_LOCK { return {}; }
  size_t chunk_bytes GUARDED_BY(pool_lock) = 0;

 protected:
  Pool& pool_;
};

}  // namespace vramshim
