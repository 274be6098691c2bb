// CUDA spills to managed memory, which is advised to stay on the host.
#include <sys/mman.h>
#include <unistd.h>

#include "base/errno_guard.h"
#include "base/spill_obstacles.h"
#include "shim/core/query.h"
#include "shim/cuda/cuda_driver.h"

namespace vramshim::cuda {
namespace {

bool has(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  return real_cuDeviceGetAttribute(&value, attribute, device) == success && value != 0;
}

// Any device may be given access to the block later, and its first touch must not move the pages.
Status keep_on_host(CUdeviceptr base, size_t bytes, CUdevice own) {
  const auto advise = [&](CUmem_advise advice, CUdevice device) {
    return real_cuMemAdvise(base, bytes, advice, device);
  };
  int count = 0;
  real_cuDeviceGetCount(&count);
  Status status = advise(CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU);
  if (status == success) status = advise(CU_MEM_ADVISE_SET_ACCESSED_BY, own);
  for (CUdevice peer = 0; peer < count && status == success; ++peer) {
    if (peer != own) advise(CU_MEM_ADVISE_SET_ACCESSED_BY, peer);
  }
  return status;
}

// A fork would unmap the pages from the parent, and a child cannot use them anyway.
void keep_from_children(Address base, size_t bytes) {
  const ErrnoGuard errno_guard;
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const Address first = round_up(base, page);
  madvise(reinterpret_cast<void*>(first), minus_or_zero(round_down(base + bytes, page), first),
          MADV_DONTFORK);
}

// Advice and prefetches are only hints, and these would move pages to a device past its cap.
Status hint(auto& real, CUdeviceptr pointer, auto... more) {
  return driver().spill.holds(pointer) ? success : real(pointer, more...);
}

Status hint_batch(auto& real, CUdeviceptr* pointers, size_t* sizes, size_t count, auto... more) {
  const auto is_spilled = [](CUdeviceptr pointer) { return driver().spill.holds(pointer); };
  const bool has_spilled =
      pointers != nullptr && std::ranges::any_of(std::span(pointers, count), is_spilled);
  return has_spilled ? success : real(pointers, sizes, count, more...);
}

}  // namespace

const char* CudaDriver::obstacle_to_spilling(int device) {
  if (has(device, CU_DEVICE_ATTRIBUTE_INTEGRATED)) return shares_host_memory;
  return has(device, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)
             ? nullptr
             : lacks_concurrent_managed_access;
}

Status CudaDriver::allocate_spilled(int device, size_t bytes, Address& base) {
  CUdeviceptr pointer = 0;
  if (const Status status = real_cuMemAllocManaged(&pointer, bytes, CU_MEM_ATTACH_GLOBAL))
    return status;
  base = pointer;
  return in_relaxed_mode([&] {
    const Status status = keep_on_host(pointer, bytes, device);
    status == success ? keep_from_children(base, bytes) : void(real_cuMemFree_v2(pointer));
    return status;
  });
}

Status hook_cuMemPoolExportPointer(void* output, CUdeviceptr pointer) {
  return driver().spill.holds(pointer) ? refuse_export_of_spilled([] { return not_supported; })
                                       : real_cuMemPoolExportPointer(output, pointer);
}

Status hook_cuMemAdvise(CUdeviceptr pointer, size_t bytes, CUmem_advise advice, CUdevice device) {
  return hint(real_cuMemAdvise, pointer, bytes, advice, device);
}

Status hook_cuMemAdvise_v2(CUdeviceptr pointer, size_t bytes, CUmem_advise advice,
                           CUmemLocation location) {
  return hint(real_cuMemAdvise_v2, pointer, bytes, advice, location);
}

Status hook_cuMemPrefetchAsync(CUdeviceptr pointer, size_t bytes, CUdevice device,
                               CUstream stream) {
  return hint(real_cuMemPrefetchAsync, pointer, bytes, device, stream);
}

Status hook_cuMemPrefetchAsync_ptsz(CUdeviceptr pointer, size_t bytes, CUdevice device,
                                    CUstream stream) {
  return hint(real_cuMemPrefetchAsync_ptsz, pointer, bytes, device, stream);
}

Status hook_cuMemPrefetchAsync_v2(CUdeviceptr pointer, size_t bytes, CUmemLocation location,
                                  unsigned flags, CUstream stream) {
  return hint(real_cuMemPrefetchAsync_v2, pointer, bytes, location, flags, stream);
}

Status hook_cuMemPrefetchAsync_v2_ptsz(CUdeviceptr pointer, size_t bytes, CUmemLocation location,
                                       unsigned flags, CUstream stream) {
  return hint(real_cuMemPrefetchAsync_v2_ptsz, pointer, bytes, location, flags, stream);
}

#define VRAMSHIM_BATCH_HOOK(hook, real)                                                          \
  Status hook(CUdeviceptr* pointers, size_t* sizes, size_t count, void* places, size_t* firsts,  \
              size_t place_count, unsigned long long flags, CUstream stream) {                   \
    return hint_batch(real, pointers, sizes, count, places, firsts, place_count, flags, stream); \
  }
VRAMSHIM_BATCH_HOOK(hook_cuMemPrefetchBatchAsync, real_cuMemPrefetchBatchAsync)
VRAMSHIM_BATCH_HOOK(hook_cuMemPrefetchBatchAsync_ptsz, real_cuMemPrefetchBatchAsync_ptsz)
VRAMSHIM_BATCH_HOOK(hook_cuMemDiscardAndPrefetchBatchAsync, real_cuMemDiscardAndPrefetchBatchAsync)
VRAMSHIM_BATCH_HOOK(hook_cuMemDiscardAndPrefetchBatchAsync_ptsz,
                    real_cuMemDiscardAndPrefetchBatchAsync_ptsz)

}  // namespace vramshim::cuda
