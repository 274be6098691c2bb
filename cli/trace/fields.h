// Takes numbers and texts from the front of a record's body.
#pragma once

#include <stdexcept>
#include <string>

#include "tracker/trace/format.h"

namespace vramshim::trace {

// What is wrong with a record, as the end of a sentence.
struct Damage : std::runtime_error {
  using runtime_error::runtime_error;
};

class Fields {
 public:
  explicit Fields(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  uint8_t byte() {
    if (at_ == end_) fail("a record is too short");
    return *at_++;
  }

  [[gnu::always_inline]] uint64_t number() {
    uint64_t value = 0;
#pragma GCC unroll 9
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const uint64_t digit = byte();
      value |= (digit & 0x7f) << shift;
      if (digit < 0x80) return value;
    }
    const uint64_t last = byte();
    if (last > 1) fail("a number is too long");
    return value | last << 63;
  }

  // A field that older writers leave off the end of a record.
  uint64_t number_or_zero() { return at_ == end_ ? 0 : number(); }

  uint64_t number_below(uint64_t limit, const char* fault = "a number is out of range") {
    const uint64_t value = number();
    if (value >= limit) fail(fault);
    return value;
  }

  // Of things that follow, and take at least a byte each.
  size_t count() {
    const uint64_t value = number();
    if (value > left()) fail("a record is too short");
    return value;
  }

  std::string text() {
    const size_t size = count();
    at_ += size;
    return {at_ - size, size};
  }

  size_t left() const { return end_ - at_; }

  [[noreturn, gnu::cold, gnu::noinline]] static void fail(const char* fault) {
    throw Damage(fault);
  }

 private:
  const char* at_;
  const char* end_;
};

}  // namespace vramshim::trace
