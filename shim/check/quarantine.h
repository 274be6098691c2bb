// One device's freed blocks. Each waits for the work that was queued before its free, has its guard
// read, and then lies poisoned until newer ones push it out.
#pragma once

#include <list>

#include "shim/check/inspector.h"
#include "shim/check/registry.h"

namespace vramshim::check {

// Call its methods under no lock. They add what they find to `faults`, for the caller to report.
class Quarantine {
 public:
  Quarantine(Device& device, Registry& registry) : device(device), registry_(registry) {}

  Device& device;
  Inspector inspector;

  // The most bytes that it keeps of each of its two kinds of block.
  size_t capacity() const;
  // Whether the program is so far ahead of the device that no more blocks should wait for it.
  bool is_backed_up() const;

  // `has_waited` says that the caller's free waits for the device anyway.
  void admit(const BlockRef& block, bool has_waited, std::vector<Fault>& faults);
  // Takes the next step for the blocks whose work is done.
  void advance(std::vector<Fault>& faults);
  // For a block that will not be admitted.
  void read_guard(const BlockRef& block, std::vector<Fault>& faults);
  // Reads these guards, and all the poison. Returns how many blocks it had to leave out, since
  // their streams have not got that far.
  size_t examine(std::span<const BlockRef> live, StackId asked_by, std::vector<Fault>& faults);

  using Filter = FunctionRef<bool(const GuardedBlock&)>;
  // Gives blocks to the core, and is false if there were none. If all are still behind work, those
  // that were freed on the `asking` stream go in its order; for others it waits.
  bool drain(Filter is_wanted, Nanoseconds patience, const StreamScope* asking,
             std::vector<Fault>& faults);
  // Its handle is about to mean another stream.
  void forget_stream(StreamScope stream);

 private:
  struct Queue {
    std::list<BlockRef> blocks;  // the oldest first
    size_t bytes = 0;
  };
  struct Batch {
    std::vector<Inspection> inspections;
    std::list<BlockRef> leaving;
  };

  void take_finished(bool polls_all, Batch& batch) REQUIRES(mutex_);
  void take_surplus(Queue& queue, Batch& batch) REQUIRES(mutex_);
  void take(Queue& queue, std::list<BlockRef>::iterator block, Batch& batch) REQUIRES(mutex_);
  bool drain_finished(Filter is_wanted, bool is_short, std::vector<Fault>& faults);
  bool drain_in_order(Filter is_wanted, StreamScope asking);
  void count_pending(const GuardedBlock& block, int sign);
  void release(const std::list<BlockRef>& blocks, bool needs_memory);

  Registry& registry_;
  Mutex mutex_;  // also held while the inspector runs
  std::list<BlockRef> pending_ GUARDED_BY(mutex_);
  std::atomic<bool> has_pending_ = false;
  // Of those whose memory we still hold.
  std::atomic<size_t> pending_bytes_ = 0;
  std::atomic<size_t> pending_blocks_ = 0;
  // The core may wait for the device when it takes one of these, so only such a free pushes any
  // out.
  Queue freed_plainly_ GUARDED_BY(mutex_);
  Queue freed_on_stream_ GUARDED_BY(mutex_);
};

// Waits for the work that is queued in the context now, until `patience` is up.
void catch_up_with(DeviceContext& context, Nanoseconds patience);

// For a block whose guard could not be read at all.
void warn_of_unread_guard();

inline bool any_block(const GuardedBlock& /*block*/) { return true; }

}  // namespace vramshim::check
