// An amount of memory, and whose it is to a sub-allocator such as PyTorch's cache.
#pragma once

#include <cstdint>

namespace vramshim {

struct Held {
  uint64_t bytes = 0;  // as the program asked for them
  uint64_t count = 0;  // of allocations

  Held& operator+=(const Held& other) {
    bytes += other.bytes;
    count += other.count;
    return *this;
  }
  Held& operator-=(const Held& other) {
    bytes -= other.bytes;
    count -= other.count;
    return *this;
  }
  bool operator==(const Held&) const = default;
};

// What the allocations of one call stack are. The numbers are those of the trace format.
enum class Role : uint8_t {
  plain,
  segment,  // taken from the driver by a sub-allocator, to be cut up
  piece,    // cut from a segment. The driver never sees it
  direct,   // a sub-allocator's piece that is a stream-ordered allocation of its own
};

constexpr bool is_piece(Role role) { return role == Role::piece || role == Role::direct; }

// Who said no. The numbers are those of the trace format.
enum class Refuser : uint8_t { driver, cap, suballocator };

}  // namespace vramshim
