// CUB's CachingDeviceAllocator. Host code only.
#include <cub/util_allocator.cuh>

#include "../allocator.h"

namespace {

cub::CachingDeviceAllocator* cache;

int allocate(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return cache->DeviceAllocate(0, reinterpret_cast<void**>(address), bytes, stream);
}

int release(CUdeviceptr address, size_t, CUstream) {
  return cache->DeviceFree(0, reinterpret_cast<void*>(address));
}

}  // namespace

// By default it caches nothing above 2 MiB, and 6 MiB in all. This form has neither limit.
void open_peer(Allocator* allocator) {
  constexpr unsigned growth = BIN_GROWTH, bin_of_512_bytes = growth == 2 ? 9 : 3;
  cache = new cub::CachingDeviceAllocator(growth, bin_of_512_bytes);
  *allocator = {allocate, release};
}
