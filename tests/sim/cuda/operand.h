// One side of a copy or fill. It is checked twice: when submitted, where a bad one is an error
// code, and when the device gets to it, where a bad one is fatal.
#pragma once

#include "allocation.h"

namespace gpusim {

struct Operand {
  enum Side { kDevice, kHost, kEither };

  Side side;
  CUdeviceptr address;
  size_t pitch = 0;

  // Several for a run of adjacent mappings; none for pageable memory.
  std::vector<std::shared_ptr<Allocation>> allocations = {};
  size_t extent = 0;
  bool valid = false;

  // Finds what lies behind `height` rows of `width` bytes, as of now.
  bool resolve(size_t width, size_t height);

  bool is_pageable() const { return allocations.empty(); }
  bool is_host() const { return is_pageable() || allocations.front()->is_host(); }

  // Whether a call without "Async" in its name waits for this side.
  bool makes_caller_wait() const;

  // The bytes, for the device to use now. `action` names it in the report.
  char* access(const char* action) const;
};

}  // namespace gpusim
