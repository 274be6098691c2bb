// What the writer and the reader of traces agree on. docs/trace-format.md describes it.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/units.h"

namespace vramshim::trace {

// One byte follows it: the version.
constexpr std::string_view magic = "vramshim trace\n";
constexpr uint8_t format_version = 2;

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
  free_memory_query,
  // From format 2.
  exit,
  phase_name,
  phase_begin,
  phase_end,
  cell,
  frame_source,
  rise,
  fall,
  span,
  failure,
  phase_total,
  summary,
  spill,
  spill_total,
};

// An event's first byte holds its kind, and says what differs from the event before.
constexpr uint8_t kind_mask = 0x0f;
constexpr uint8_t new_thread = 0x10;
constexpr uint8_t new_device = 0x20;
constexpr uint8_t new_stream = 0x40;

constexpr size_t longest_number = 10;
constexpr size_t longest_body = MiB;
constexpr size_t check_bytes = 2;
constexpr size_t most_open_phases = 1024;
// Times and the start add up without overflow.
constexpr uint64_t time_limit = uint64_t{1} << 62;

// FNV-1a over all records so far, so that a lost or repeated record shows as well as a changed one.
class RunningCheck {
 public:
  void add(char byte) { hash_ = (hash_ ^ static_cast<uint8_t>(byte)) * 16777619U; }
  void add(std::string_view bytes) {
    for (const char byte : bytes) add(byte);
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

// The same, without a branch on its length, which a processor cannot predict. It may write zeros
// after the number, within `longest_number` bytes.
inline char* put_unpredictable_number(char* at, uint64_t number) {
  static_assert(std::endian::native == std::endian::little);
  if (number >> 56 != 0) [[unlikely]] {
    return put_number(at, number);
  }
  const unsigned continued = (std::bit_width(number | 1) - 1) * 37 >> 8;  // divides by 7
  number = (number & 0x000000000fffffff) | (number & 0x00fffffff0000000) << 4;
  number = (number & 0x00003fff00003fff) | (number & 0x0fffc0000fffc000) << 2;
  number = (number & 0x007f007f007f007f) | (number & 0x3f803f803f803f80) << 1;
  number |= 0x8080808080808080 & ((uint64_t{1} << 8 * continued) - 1);
  std::memcpy(at, &number, sizeof number);
  return at + continued + 1;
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
