// One allocation under the checker. To the core it is a block of `padded` bytes, which stays live
// until it leaves the quarantine.
#pragma once

#include <memory>

#include "shim/core/vendor.h"

namespace vramshim::check {

constexpr size_t least_guard = 256;
constexpr size_t longest_guard = 8 * KiB;
// Of a larger block, half of this is compared at each end.
constexpr size_t compared_whole = MiB;
// It reads as NaN in every floating-point format, and as -1.
constexpr uint8_t poison = 0xff;

struct GuardedBlock {
  // These do not change once it is in the registry.
  DeviceContext& context;  // that it was allocated in
  BlockInfo core;
  size_t bytes = 0;  // as the program sees it
  size_t guard = 0;
  size_t guard_cost = 0;  // what the guard adds to the charge
  uint64_t number = 0;    // counts allocations, and chooses the pattern
  StackId allocated_by = no_stack;
  bool is_ordered = false;    // its guard was written in a stream's order
  bool is_reachable = false;  // the context can read and write it

  std::atomic<bool> is_freed = false;
  std::atomic<StackId> freed_by = no_stack;

  // The quarantine's lock guards these, or they belong to the thread that is freeing it.
  Nanoseconds whole_at = 0;
  std::optional<StackId> whole_by{};      // empty at its allocation; else who asked for the look
  Fence guard_written{};                  // for one that is ordered
  std::optional<StreamScope> freed_on{};  // while that stream lasts
  Fence fence{};                          // the work that was queued before its free
  // Set if the core has it back already, and the free's stream is to copy its guard here first.
  uint8_t* guard_copy = nullptr;
  uint32_t generation = 0;  // of the context, then
  bool was_freed_on_stream = false;
  bool is_poisoned = false;
  bool is_kept = false;  // in the quarantine, beyond the look at its guard
  bool was_overrun = false;
  bool was_written_after_free = false;

  Address base() const { return core.base; }
  size_t padded() const { return core.requested; }
  Vendor& vendor() const { return context.vendor; }
  bool is_on_host() const { return core.kind == Kind::pinned; }

  // False once it has gone by some other route, as with its context.
  bool is_current() const {
    const BlockInfo now = look_up(vendor().addresses, base());
    return now.is_live && now.cache == core.cache && now.serial == core.serial;
  }
  // Some memory outlives its context. Null if the device has none left.
  DeviceContext* usable_context() const {
    return context.is_alive ? &context : vendor().any_live_context(context.device);
  }
};

using BlockRef = std::shared_ptr<GuardedBlock>;

}  // namespace vramshim::check
