#pragma once

#include <cstddef>
#include <cstdint>

// Xorshift: the same sequence for every allocator, at a few instructions a number.
class Random {
 public:
  size_t below(size_t limit) {
    state_ ^= state_ << 13;
    state_ ^= state_ >> 7;
    state_ ^= state_ << 17;
    return ((state_ >> 32) * limit) >> 32;
  }

  // From 256 B to 32 KiB, each octave as likely as the next. A million of them take 7 GiB.
  size_t size() {
    const size_t octave = size_t{256} << below(7);
    return octave + below(octave);
  }

 private:
  uint64_t state_ = 0x9e3779b97f4a7c15;
};
