// A number that one thread at a time writes, under some lock, and that the exit report reads with
// no lock at all.
#pragma once

#include <atomic>
#include <cstdint>

namespace vramshim {

class Figure {
 public:
  operator uint64_t() const { return value_.load(std::memory_order_relaxed); }
  uint64_t set(uint64_t value) {
    value_.store(value, std::memory_order_relaxed);
    return value;
  }
  uint64_t operator+=(uint64_t amount) { return set(*this + amount); }
  uint64_t operator-=(uint64_t amount) { return set(*this - amount); }
  void raise_to(uint64_t value) {
    if (value > *this) set(value);
  }

 private:
  std::atomic<uint64_t> value_ = 0;
};

}  // namespace vramshim
