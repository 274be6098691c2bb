// The checker's blocks by address, the latest frees, and what guards and quarantine hold.
#pragma once

#include <deque>
#include <map>

#include "shim/check/guarded_block.h"

namespace vramshim::check {

// What a bad free is told of the block at its address.
struct FormerBlock {
  Address base = 0;
  size_t bytes = 0;
  StackId allocated_by = no_stack;
  std::optional<StackId> freed_by;  // empty if it went with its context
  const Account* account = nullptr;
  uint64_t number = 0;
};

struct Costs {
  size_t guards = 0;  // of the live blocks
  size_t peak_guards = 0;
  size_t quarantined = 0;
  size_t peak_quarantined = 0;
};

// Only memory is allocated under its lock.
class Registry {
 public:
  uint64_t next_number() { return ++numbered_; }

  void add(const BlockRef& block);
  // Null unless that block of the core's is one of ours.
  BlockRef find(const BlockInfo& core);
  std::vector<BlockRef> live_blocks(const Device& device);

  // False if another free came first. The second undoes it, for a free that failed.
  bool begin_free(GuardedBlock& block, StackId stack);
  void cancel_free(GuardedBlock& block);
  // Call this once the core has it back.
  void remove(const GuardedBlock& block);
  // Drops the blocks that have gone with their contexts.
  void sweep();

  std::optional<FormerBlock> former_block_at(Address address);
  Costs costs(const Account& account);
  // By stack: what the core counts as never freed, but the program does not hold.
  std::map<StackId, Held> overstated(const Account& account);

 private:
  static constexpr size_t most_former = 100'000;

  void drop(const GuardedBlock& block, bool was_abandoned) REQUIRES(mutex_);
  void count(const GuardedBlock& block, int sign) REQUIRES(mutex_);

  std::atomic<uint64_t> numbered_ = 0;
  Mutex mutex_;
  // By address and serial: the core may give an address out again just before `remove`.
  std::map<std::tuple<Address, const ThreadCache*, uint64_t>, BlockRef> blocks_ GUARDED_BY(mutex_);
  std::map<Address, FormerBlock> former_ GUARDED_BY(mutex_);
  std::deque<std::pair<Address, uint64_t>> former_order_ GUARDED_BY(mutex_);
  std::map<const Account*, Costs> costs_ GUARDED_BY(mutex_);
  std::map<const Account*, std::map<StackId, Held>> abandoned_ GUARDED_BY(mutex_);
};

}  // namespace vramshim::check
