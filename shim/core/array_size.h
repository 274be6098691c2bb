// The memory behind a texture array. Neither vendor tells, so this counts the elements; a device's
// own padding is not charged.
#pragma once

#include <algorithm>

#include "base/units.h"

namespace vramshim {

struct ArrayShape {
  size_t width = 0;
  size_t height = 0;  // 0 in one dimension
  size_t depth = 0;   // 0 in one or two
  size_t element_bits = 0;
  unsigned flags = 0;
  unsigned levels = 1;
};

// Both vendors number their formats alike.
constexpr size_t element_bits(int format, unsigned channels) {
  const bool is_block_compressed = format >= 0x91 && format <= 0x9e;
  const bool is_bc1_or_bc4 = format == 0x91 || format == 0x92 || format == 0x97 || format == 0x98;
  if (is_block_compressed) return is_bc1_or_bc4 ? 4 : 8;
  const bool is_normalised_16 =
      (format >= 0xc3 && format <= 0xc5) || (format >= 0xc9 && format <= 0xcb);
  if (format == 0x02 || format == 0x09 || format == 0x10 || is_normalised_16)
    return size_t{16} * channels;
  if (format == 0x03 || format == 0x0a || format == 0x20) return size_t{32} * channels;
  return size_t{8} * channels;
}

constexpr size_t array_bytes(ArrayShape shape) {
  constexpr unsigned layered_or_cubemap = 0x01 | 0x04;
  constexpr unsigned sparse_or_deferred = 0x40 | 0x80;  // backed later, by VMM handles
  if ((shape.flags & sparse_or_deferred) != 0 || shape.width == 0) return 0;
  size_t bytes = 0;
  for (unsigned level = 0; level < std::clamp(shape.levels, 1U, 64U); ++level) {
    const auto at_level = [&](size_t extent) { return std::max<size_t>(extent >> level, 1); };
    const bool has_layers = (shape.flags & layered_or_cubemap) != 0;
    const size_t depth = has_layers ? std::max<size_t>(shape.depth, 1) : at_level(shape.depth);
    const size_t elements =
        times_or_max(times_or_max(at_level(shape.width), at_level(shape.height)), depth);
    bytes = plus_or_max(bytes, times_or_max(elements, shape.element_bits) / 8);
    if (elements == (has_layers ? depth : 1)) break;
  }
  return bytes;
}

// For the descriptors that the vendors' driver-style calls share.
template <class Descriptor>
ArrayShape described_array(const Descriptor* array, unsigned levels = 1) {
  if (array == nullptr) return {};
  ArrayShape shape{
      array->Width, array->Height, 0, element_bits(array->Format, array->NumChannels), 0, levels};
  if constexpr (requires { array->Depth; }) {
    shape.depth = array->Depth;
    shape.flags = array->Flags;
  }
  return shape;
}

}  // namespace vramshim
