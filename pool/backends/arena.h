// Large chunks of the driver's, cut into pieces. A freed piece waits in its thread cache, and comes
// back here to merge before that thread cuts another.
//
// Free pieces belong to the central cache, and have no bin of their own.
#pragma once

#include "pool/backend.h"

namespace vramshim {

class Arena final : public Backend {
 public:
  explicit Arena(Pool& pool) : Backend(pool, true, true) {}

  std::unique_lock<std::mutex> prepare(Attempt& attempt) UNDER_NO_LOCK override;
  bool plan(Attempt& attempt) UNDER_POOL_LOCK override;
  void commit(Attempt& attempt, Block& chunk) UNDER_POOL_LOCK override;
  void note_released(const Block& block) UNDER_POOL_LOCK override;
  Rounding rounding() const override;
  bool refill(ThreadCache& own, const Request& request, AllocResult& result) UNDER_NO_LOCK override;
  Block* find(const Request& request) UNDER_POOL_LOCK override;
  AllocResult serve(Block& block, const Request& request) UNDER_POOL_LOCK override;
  Fit fit_for(const Request& request, size_t spare_slack) const override;
  Block& add_free(Block& block, Nanoseconds time) UNDER_POOL_LOCK override;
  void merge_cached() UNDER_POOL_LOCK override;
  void join_unused_chunks() UNDER_POOL_LOCK override;
  void note_context_ended() UNDER_POOL_LOCK override { has_reserved_ &= chunk_bytes > 0; }
  void log_map() UNDER_NO_LOCK override;
  Chunk kept_chunk() const UNDER_POOL_LOCK override;

 private:
  bool cut_from_free(ThreadCache& own, const Request& request, AllocResult& result) UNDER_NO_LOCK;
  // Returns how many were of `size`.
  size_t merge_cached(ThreadCache& cache, size_t size = 0) UNDER_POOL_LOCK;
  Block* best_free(BlockPool* free, const Request& request) UNDER_POOL_LOCK;
  AllocResult cut(Block& block, ThreadCache& own, BlockPool& home,
                  const Request& request) UNDER_POOL_LOCK;
  Block* if_free(Piece* neighbour) UNDER_POOL_LOCK;
  static Piece& links(const Block& block) { return static_cast<Piece&>(const_cast<Block&>(block)); }
  Block& merge_with_neighbours(Block& block) UNDER_POOL_LOCK;
  void join(Block& lower, Block& upper) UNDER_POOL_LOCK;
  void split(Block& block, size_t size) UNDER_POOL_LOCK;

  std::mutex growth_mutex_;                // one chunk at a time; taken before any other lock
  std::atomic<bool> has_pending_ = false;  // a hint, to save taking the lock
  bool has_reserved_ GUARDED_BY(pool_lock) = false;
  Chunk reserve_ GUARDED_BY(pool_lock);  // the first chunk, until it is given back
};

}  // namespace vramshim
