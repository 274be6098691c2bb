// Images are stored row by row, so HIP's arrays need no conversion.
#pragma once

#include "copies.h"

namespace sim {

struct Image {
  Surface surface;
  size_t element_size;

  Surface at(size_t x, size_t y, size_t z) const { return surface.at(x * element_size, y, z); }
};

}  // namespace sim
