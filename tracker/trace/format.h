// What the writer and the reader of traces agree on. docs/trace-format.md describes it.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.h"

namespace vramshim::trace {

// One byte follows it: the version.
constexpr std::string_view magic = "vramshim trace\n";
constexpr uint8_t format_version = 1;

enum class RecordType : uint8_t {
  unwritten,
  process,
  device,
  module,
  native_frame,
  python_frame,
  stack,
  allocation,
  free,
  abandonment,
  refusal,
  ledger,
  finished,
  stopped,
};

// An event's first byte holds its kind, and says what differs from the event before.
constexpr uint8_t kind_mask = 0x0f;
constexpr uint8_t new_thread = 0x10;
constexpr uint8_t new_device = 0x20;
constexpr uint8_t new_stream = 0x40;

constexpr size_t longest_number = 10;
constexpr size_t longest_body = MiB;
constexpr size_t check_bytes = 2;

// FNV-1a over all records so far, so that a lost or repeated record shows as well as a changed one.
class RunningCheck {
 public:
  void add(std::string_view bytes) {
    for (const char byte : bytes) hash_ = (hash_ ^ static_cast<uint8_t>(byte)) * 16777619U;
  }
  uint16_t value() const { return hash_ >> 16; }

 private:
  uint32_t hash_ = 2166136261U;
};

// LEB128. Returns the end of what it wrote.
inline char* put_number(char* at, uint64_t number) {
  for (; number >= 0x80; number >>= 7) *at++ = static_cast<char>(number | 0x80);
  *at++ = static_cast<char>(number);
  return at;
}

// Zigzag: a small step in either direction is a small number.
constexpr uint64_t step_between(uint64_t from, uint64_t to) {
  const uint64_t difference = to - from;
  return (difference << 1) ^ (0 - (difference >> 63));
}
constexpr uint64_t after_step(uint64_t from, uint64_t step) {
  return from + ((step >> 1) ^ (0 - (step & 1)));
}

}  // namespace vramshim::trace
