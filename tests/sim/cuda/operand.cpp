#include "operand.h"

namespace gpusim {

bool Operand::resolve(size_t width, size_t height) {
  allocations.clear();
  valid = false;
  if (address == 0 || width >= kTooLarge) return false;
  if (height > 1 && (pitch < width || height >= kTooLarge / pitch)) return false;
  extent = (height - 1) * pitch + width;

  auto allocation = allocation_around(address);
  if (!allocation) return valid = side != kDevice && !is_device_address(address);
  while (allocation && allocation->accessible) {
    allocations.push_back(allocation);
    const CUdeviceptr end = allocation->base + allocation->size;
    if (address + extent <= end) return valid = true;
    if (allocation->kind != Allocation::kMapped) break;
    allocation = allocation_at(end);
  }
  return false;
}

bool Operand::makes_caller_wait() const {
  return is_host() || allocations.front()->sync_memops ||
         allocations.front()->kind == Allocation::kManaged;
}

char* Operand::access(const char* action) const {
  const auto report = [&](const char* problem) {
    fatal("%s: a %s of %zu bytes at %#llx", problem, action, extent, address);
  };
  if (!valid) report(allocations.empty() ? "use of freed or unallocated memory" : "overrun");
  if (is_pageable()) {
    if (is_pinned_address(address)) report("use of freed or unallocated pinned memory");
    return reinterpret_cast<char*>(address);
  }
  for (const auto& allocation : allocations) {
    if (allocation->state == Allocation::kFreed) report("use after free");
    if (allocation->state == Allocation::kQueued) report("use before its stream allocated it");
    if (allocation->range) allocation->range->touched = true;
    if (allocation->placement)
      allocation->placement->access(allocation->device, address - allocation->base, extent);
  }
  return allocations.front()->data + (address - allocations.front()->base);
}

}  // namespace gpusim
