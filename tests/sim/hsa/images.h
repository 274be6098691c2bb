// Images are stored row by row, so HIP's arrays need no conversion.
#pragma once

#include "copies.h"

namespace sim {

// Padded, because HIP copies a hardware descriptor of 48 bytes from where the handle points.
struct alignas(64) Image {
  Surface surface;
  size_t element_size;

  Surface at(size_t x, size_t y, size_t z) const { return surface.at(x * element_size, y, z); }
};

}  // namespace sim
