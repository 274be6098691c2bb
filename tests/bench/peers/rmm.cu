// RMM's pool_memory_resource. Host code only.
#define LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE
#define RMM_LOG_ACTIVE_LEVEL RAPIDS_LOGGER_LOG_LEVEL_OFF

#include <cuda_runtime.h>  // first: RMM's headers use its overloads without including it

#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>

#include "../allocator.h"

namespace {

using Pool = rmm::mr::pool_memory_resource<rmm::mr::cuda_memory_resource>;
Pool* pool;

int allocate(CUdeviceptr* address, size_t bytes, CUstream stream) {
  try {
    *address = reinterpret_cast<CUdeviceptr>(pool->allocate(bytes, stream));
    return CUDA_SUCCESS;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

int release(CUdeviceptr address, size_t bytes, CUstream stream) {
  pool->deallocate(reinterpret_cast<void*>(address), bytes, stream);
  return CUDA_SUCCESS;
}

}  // namespace

// One large chunk from the start: it never has to grow, and all neighbours can merge.
void open_peer(Allocator* allocator) {
  pool = new Pool(new rmm::mr::cuda_memory_resource, rmm::percent_of_free_device_memory(80));
  *allocator = {allocate, release};
}
