// A number that one thread at a time writes, under some lock, and that the exit report reads with
// no lock at all. Writes are plain, which makes each one instruction: on the processors
// that we support, an aligned word is read as it was either before or after one.
#pragma once

#include <cstdint>

namespace vramshim {

class Counter {
 public:
  __attribute__((no_sanitize("thread"))) operator uint64_t() const {
    return *static_cast<const volatile uint64_t*>(&value_);
  }
  bool is(uint64_t value) const { return value_ == value; }  // for its writer
  void set(uint64_t value) { value_ = value; }
  uint64_t operator+=(uint64_t amount) { return value_ += amount; }
  uint64_t operator-=(uint64_t amount) { return value_ -= amount; }
  void raise_to(uint64_t value) {
    if (value > value_) value_ = value;
  }

  // For one that several processes write. The second is true if it raised it.
  void add_shared(uint64_t amount) { __atomic_fetch_add(&value_, amount, __ATOMIC_RELAXED); }
  bool raise_shared(uint64_t value) {
    for (uint64_t seen = *this; value > seen;) {
      if (__atomic_compare_exchange_n(&value_, &seen, value, true, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED))
        return true;
    }
    return false;
  }

 private:
  uint64_t value_ = 0;
};

}  // namespace vramshim
