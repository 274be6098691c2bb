// What the two halves of virtual memory management share.
#pragma once

#include "allocation.h"

namespace gpusim {

constexpr size_t kGranularity = 2 * kMiB;

// What cuMemCreate makes. It lives while it has a mapping or an unreleased handle.
struct Physical {
  CUmemAllocationProp properties{};
  int device = 0;  // or GPUSIM_PINNED_HOST
  size_t size = 0;
  int file = -1;
  off_t offset = 0;
  std::shared_ptr<Range> range;    // null if it has a file to itself, so that it can be shared
  std::unique_ptr<Charge> charge;  // null if imported
  CUmemGenericAllocationHandle handle = 0;
  int references = 0;

  ~Physical();
};

CUresult locate(const CUmemLocation& location, int& device);
std::shared_ptr<Physical> find_physical(CUmemGenericAllocationHandle handle);
CUmemGenericAllocationHandle retain_physical(const std::shared_ptr<Physical>& physical);

// Its start and size, or zeroes.
std::pair<CUdeviceptr, size_t> reservation_around(CUdeviceptr address);

}  // namespace gpusim
