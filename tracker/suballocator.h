// An allocator inside the program, such as PyTorch's cache. It takes segments from the driver and
// tells us of the pieces that it cuts from them.
#pragma once

#include <tsl/robin_map.h>

#include "base/mutex.h"
#include "tracker/refusal.h"
#include "tracker/shortage.h"

namespace vramshim {

// One for each name and device, never destroyed. Call its methods under no lock of ours.
class Suballocator {
 public:
  // Finds or makes it. Null if there are too many.
  static Suballocator* named(Account& account, std::string_view name);
  // The one that this thread's request is a segment for, or null. It may walk the stack.
  static Suballocator* asking(Account& account, Kind kind);
  // Set by a sub-allocator around its own allocations. PyTorch is known by the stack instead.
  static inline constinit thread_local Suballocator* growing = nullptr;

  Account& account;
  Suballocated& usage;
  const StackId segment_stack;

  // False if the address is live already, or is not.
  bool add_piece(Address address, size_t bytes);
  bool remove_piece(Address address);
  // It has given up on a request.
  void refuse_piece(size_t bytes);
  // It may yet empty its cache and ask again.
  void note_segment_refused(const Refusal& refusal);

 private:
  struct Piece {
    size_t bytes;
    StackId stack;
  };
  struct HashAddress {
    size_t operator()(Address address) const { return address * 0x9e3779b97f4a7c15 >> 32; }
  };

  Suballocator(Account& account, std::string_view name);
  StackId piece_stack() const;

  const char* const owner_;  // the name, as stacks have it
  const StackId frameless_piece_stack_;
  tsl::robin_map<Address, Piece, HashAddress> pieces_ GUARDED_BY(account.pieces_lock);
  Mutex refusal_mutex_;  // only memory is allocated under it
  Refusal segment_refusal_ GUARDED_BY(refusal_mutex_);
  Nanoseconds segment_refused_at_ GUARDED_BY(refusal_mutex_) = 0;
};

// Who asks, for the block to remember. Without the profiler only a segment has a stack.
StackId stack_of_request(Account& account, Kind kind, bool is_profiled);

// With PyTorch's async backend, a tensor that is made during a capture is a graph's memory, and so
// has no block. These show it as a piece.
void note_graph_allocation(Account& account, Address address, size_t bytes);
void note_graph_free(Account& account, Address address);

// For every block with a stack, under its cache's lock. They do nothing unless it is a segment.
void note_segment_begun(Account& account, const Allocation& block);
void note_segment_ended(Account& account, const Allocation& block, Ending ending);

}  // namespace vramshim
