// A run of memory: one whole driver allocation or, in the arena, a piece of one.
#pragma once

#include <boost/intrusive/list.hpp>

#include "pool/fence.h"
#include "tracker/allocation.h"

namespace vramshim {

struct Bin;
struct BlockPool;
class ThreadCache;

enum class State : uint8_t {
  live,
  claimed,  // a free is in progress
  freeing,  // by the driver, which may already have given the address to another

  unused,    // a record with no memory
  vacant,    // has no memory, but stays in the map for when the driver gives its address again
  orphaned,  // its context ended while it was claimed
  buried,    // an orphan whose free has returned, so that its record can be reused
  evicting,  // on its way to the driver, and still charged
  lost,      // an evicted block that the driver has back, and that is still charged

  idle,        // anyone may have it
  on_stream,   // its stream may have it now, and anyone once its fence is done
  deferred,    // anyone may have it once its fence is done
  releasable,  // likewise, but the program's own free would have reached the driver at once
};

// What sets a block apart from a plain cached one.
enum Trait : uint8_t {
  uncached = 1,   // goes back to the driver when freed
  exported = 2,   // so does this
  piece = 4,      // of an arena chunk
  annotated = 8,  // its cache has Notes about it, until it is freed
  not_first_in_chunk = 16,
  not_last_in_chunk = 32,
  has_slack = 64,
  profiled = 128,
};

using BlockHook =
    boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

// Its cache's lock guards it. While it is live, `serial` tells it from other allocations of that
// cache; once it is claimed, it orders it among the frees; once it is idle, it holds the time.
struct Block : Allocation {
  uint8_t traits = 0;
  State state = State::unused;
  ThreadCache* cache = nullptr;  // changed under the locks of both the old one and the new
  BlockPool* block_pool = nullptr;
  Bin* bin = nullptr;  // where it lies while idle. Null if it is uncached, or free in the arena
  StreamId stream = default_stream;
  Fence fence;
  BlockHook in_bin;
  BlockHook in_queue;

  bool has(unsigned any_of) const { return (traits & any_of) != 0; }
  bool is_whole() const { return !has(not_first_in_chunk | not_last_in_chunk); }
  bool counts_as_live() const { return state <= State::freeing; }
  bool is_pending() const { return state >= State::on_stream; }
  bool is_cached() const { return state >= State::idle; }
  // For a deferred one. Such an event covers every earlier free in that context too.
  bool is_behind_context_event() const { return in_bin.is_linked(); }
  // Whether its address is certain to be its own.
  bool is_held() const { return state <= State::claimed || is_cached(); }
};

// A record in a pool that has chunks. The pool's lock guards its links. Any thread may get it, so
// it shares no cache line.
struct alignas(cache_line) Piece : Block {
  Piece* before = nullptr;  // in its chunk
  Piece* after = nullptr;
};

static_assert(sizeof(Block) <= 112, "a million of them may be alive");

inline Block* as_block(Allocation* record) { return static_cast<Block*>(record); }

template <BlockHook Block::* hook>
using BlockList =
    boost::intrusive::list<Block, boost::intrusive::member_hook<Block, BlockHook, hook>,
                           boost::intrusive::constant_time_size<false>>;
using BlockQueue = BlockList<&Block::in_queue>;

// These two save a test that Boost's own functions make.
[[gnu::always_inline]] inline bool has_none(const auto& list) { return list.begin() == list.end(); }
inline void unlink_linked(BlockHook& hook) {
  BlockQueue::node_algorithms::unlink(hook.this_ptr());
  BlockQueue::node_traits::set_next(hook.this_ptr(), nullptr);
}

}  // namespace vramshim
