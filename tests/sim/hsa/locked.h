// Locked host memory. As on a discrete GPU, the device reaches it through an address of its own
// that the host cannot use; HIP 5.2's hipHostUnregister aborts if the two are equal.
#pragma once

#include <cstddef>

namespace sim {

struct LockedRange {
  char* host = nullptr;
  char* alias = nullptr;
  size_t size = 0;
};

// Both need Lock::kMemory.

// The range with `address` on either of its sides, or an empty one.
LockedRange locked_range_at(char* address);

// Where the bytes that the device knows by `address` really are. Null once they are unlocked.
char* behind_alias(char* address);

}  // namespace sim
