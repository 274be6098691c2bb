// Writes guards and poison, and reads them back. It uses a stream of our own, and so waits for none
// of the program's work.
#pragma once

#include <map>

#include "shim/check/faults.h"
#include "shim/check/guarded_block.h"

namespace vramshim::check {

struct Inspection {
  enum class Step {
    guard,
    guard_then_poison,
    poison,  // is it still there?
  };
  BlockRef block;
  Step step;
};

// One for each device.
class Inspector {
 public:
  // In `stream`'s order, or with none before it returns. False if the guard was not written.
  bool prepare(const GuardedBlock& block, bool poisons, const Stream* stream);

  // Sets `guard_copy`, in the stream's order. False if there is no room for one.
  bool copy_guard(GuardedBlock& block, const Stream& stream);

  // One thread at a time. Each is of a block that no work should be using that way. `asked_by` is
  // set for a look that leaves the blocks where they are.
  void run(std::span<const Inspection> inspections, std::optional<StackId> asked_by,
           std::vector<Fault>& faults);

 private:
  // Pinned, since a copy from pageable memory may wait for its stream. It begins with the pattern.
  uint8_t* staging_of(DeviceContext& context);
  void judge_guard_copy(const Inspection& inspection, std::vector<Fault>& faults);

  struct Staging {
    uint8_t* memory = nullptr;
    uint32_t generation = 0;
    std::vector<uint8_t*> free_slots{};  // for copies of guards
  };
  Mutex mutex_;  // held while a context's staging is made
  std::map<const DeviceContext*, Staging> staging_ GUARDED_BY(mutex_);
};

}  // namespace vramshim::check
