// A thread cache's cached blocks: idle ones, and pending ones that wait for a fence. It takes no
// lock and calls no driver.
#pragma once

#include "pool/block_pool.h"
#include "tracker/stats.h"

namespace vramshim {

class FreeLists {
 public:
  explicit FreeLists(Usage& usage) : usage_(usage) {}

  // When the blocks that become idle are said to have done so. Read anew only when age matters.
  Nanoseconds clock = 0;
  BlockQueue oldest_first;  // the idle ones
  BlockQueue deferred;
  // An empty one stays here until it is next polled.
  boost::intrusive::list<StreamCache, boost::intrusive::constant_time_size<false>> busy_streams;

  // The first two leave `usage` to the caller, which can reach it with fewer instructions.
  [[gnu::always_inline]] void link_idle(Block& block) {
    block.bin->add(block);
    block.state = State::idle;
    block.serial = clock;
    oldest_first.push_back(block);
  }
  [[gnu::always_inline]] static void unlink_reusable(Block& block) {
    unlink_linked(block.in_bin);
    unlink_linked(block.in_queue);
  }

  void add_idle(Block& block) {
    link_idle(block);
    usage_.idle += block.size;
  }

  // These two are for a block that has its fence. The first goes by the block's stream.
  [[gnu::always_inline]] void add_on_stream(Block& block, size_t capacity) {
    StreamCache* stream_cache = block.block_pool->stream_cache(block.stream);
    if (stream_cache == nullptr) [[unlikely]] {
      return add_deferred(block);
    }
    block.state = State::on_stream;
    stream_cache->bins.insert(block, capacity);
    stream_cache->in_order_freed.push_back(block);
    if (!stream_cache->is_linked()) busy_streams.push_back(*stream_cache);
    usage_.held_back += block.size;
  }
  [[gnu::always_inline]] void add_deferred(Block& block, State state = State::deferred) {
    block.state = state;
    deferred.push_back(block);
    usage_.held_back += block.size;
  }

  // The block keeps its state and its fence.
  void remove(Block& block) {
    block.in_bin.unlink();
    block.in_queue.unlink();
    (counts_as_idle(block) ? usage_.idle : usage_.held_back) -= block.size;
  }
  static bool counts_as_idle(const Block& block) {
    return block.state == State::idle && block.bin != nullptr;
  }

  // May be true when there is none.
  bool has_pending() const { return !deferred.empty() || !busy_streams.empty(); }

  // Visits the queues of pending blocks that are not empty.
  void for_each_queue(const auto& visit) NO_THREAD_SAFETY_ANALYSIS {
    for (StreamCache& stream_cache : busy_streams) {
      if (!stream_cache.in_order_freed.empty()) visit(stream_cache.in_order_freed);
    }
    if (!deferred.empty()) visit(deferred);
  }

  // The stream's handle is about to mean another stream.
  void close(StreamCache& stream_cache) {
    for (Block& block : stream_cache.in_order_freed) {
      block.in_bin.unlink();
      block.state = State::deferred;
    }
    deferred.splice(deferred.end(), stream_cache.in_order_freed);
  }

 private:
  Usage& usage_;
};

}  // namespace vramshim
