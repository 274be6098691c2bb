// CUDA's allocations and frees.
#include "shim/core/entry.h"
#include "shim/core/translate.h"
#include "shim/cuda/cuda_driver.h"

namespace vramshim::cuda {
namespace {

struct Api {
  using Pointer = CUdeviceptr;
  static constexpr Rounding rounding = cuda::rounding;
  static constexpr auto& real_allocate = real_cuMemAlloc_v2;
  static constexpr auto& real_free = real_cuMemFree_v2;
  static constexpr AddressMap& addresses = cuda::addresses;

  static CudaDriver& vendor() { return driver(); }
  static ContextId current() {
    CUcontext context = nullptr;
    real_cuCtxGetCurrent.call_found(&context);
    return reinterpret_cast<ContextId>(context);
  }
  static ContextId context_of(Stream stream) {
    if (stream.is_of_current_context()) return current();
    CUcontext context = nullptr;
    real_cuStreamGetCtx.call_if_found(stream.handle, &context);
    return reinterpret_cast<ContextId>(context);
  }

  static Status wait() { return real_cuCtxSynchronize.call_if_found(); }
  [[gnu::always_inline]] static Status record(Context& context, void*& event, void* stream) {
    if (event == nullptr && create_event(context, event) != success) return not_supported;
    return real_cuEventRecord.call_if_found(event, stream);
  }
  [[gnu::always_inline]] static Status record_all(Context& context, void*& event) {
    if (event == nullptr && create_event(context, event) != success) return not_supported;
    return real_cuCtxRecordEvent.call_if_found(reinterpret_cast<CUcontext>(context.id), event);
  }
  [[gnu::always_inline]] static Status query(void* event) {
    return in_relaxed_mode([&] { return real_cuEventQuery.call_if_found(event); });
  }
  [[gnu::noinline]] static Status create_event(Context& context, void*& event) {
    return guarded_inside(out_of_memory, [&] {
      return driver().within(static_cast<DeviceContext&>(context),
                             [&] { return create_event_if_null(event); });
    });
  }
};

Status allocate_from_pool(auto& real, CUdeviceptr* output, size_t bytes, CUmemoryPool pool,
                          CUstream stream, bool per_thread) {
  if (pool == nullptr) return real(output, bytes, pool, stream);
  return allocate_into(
      driver(), output, StreamAllocArgs{bytes, Stream(stream, per_thread), pool},
      [&](CUdeviceptr* into, size_t size) { return real(into, size, pool, stream); });
}

Status register_memory(auto& real, void* memory, size_t bytes, unsigned flags) {
  return register_host_memory(driver(), memory, {Kind::registered, bytes},
                              [&] { return real(memory, bytes, flags); });
}

}  // namespace

Status hook_cuMemAlloc_v2(CUdeviceptr* output, size_t bytes) {
  return Entry<Api>::allocate(output, bytes);
}

Status hook_cuMemAllocPitch_v2(CUdeviceptr* output, size_t* pitch, size_t width, size_t height,
                               unsigned element) {
  const auto real = [&](size_t rows) {
    return real_cuMemAllocPitch_v2(output, pitch, width, rows, element);
  };
  if (element != 4 && element != 8 && element != 16) return real(height);
  AllocArgs args = pitched_args(driver(), width, height, 1);
  args.shape.flags = element;
  return allocate_pitched(driver(), output, pitch, args, real);
}

Status hook_cuMemAllocManaged(CUdeviceptr* output, size_t bytes, unsigned flags) {
  const auto real = [&](CUdeviceptr* into, size_t size) {
    return real_cuMemAllocManaged(into, size, flags);
  };
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return real(output, bytes);
  return allocate_into(driver(), output, AllocArgs{Kind::managed, bytes}, real);
}

Status hook_cuMemFree_v2(CUdeviceptr pointer) { return Entry<Api>::free(pointer); }

Status hook_cuMemAllocAsync(CUdeviceptr* output, size_t bytes, CUstream stream) {
  return Entry<Api>::allocate_async<real_cuMemAllocAsync, false>(output, bytes, stream);
}

Status hook_cuMemAllocAsync_ptsz(CUdeviceptr* output, size_t bytes, CUstream stream) {
  return Entry<Api>::allocate_async<real_cuMemAllocAsync_ptsz, true>(output, bytes, stream);
}

Status hook_cuMemAllocFromPoolAsync(CUdeviceptr* output, size_t bytes, CUmemoryPool pool,
                                    CUstream stream) {
  return allocate_from_pool(real_cuMemAllocFromPoolAsync, output, bytes, pool, stream, false);
}

Status hook_cuMemAllocFromPoolAsync_ptsz(CUdeviceptr* output, size_t bytes, CUmemoryPool pool,
                                         CUstream stream) {
  return allocate_from_pool(real_cuMemAllocFromPoolAsync_ptsz, output, bytes, pool, stream, true);
}

Status hook_cuMemFreeAsync(CUdeviceptr pointer, CUstream stream) {
  return Entry<Api>::free_async<real_cuMemFreeAsync, false>(pointer, stream);
}

Status hook_cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream) {
  return Entry<Api>::free_async<real_cuMemFreeAsync_ptsz, true>(pointer, stream);
}

Status hook_cuMemAllocHost_v2(void** output, size_t bytes) {
  constexpr size_t unlike_any_flags = size_t{1} << 32;
  return allocate_into(driver(), output,
                       AllocArgs{Kind::pinned, bytes, {.flags = unlike_any_flags}},
                       [](void** into, size_t size) { return real_cuMemAllocHost_v2(into, size); });
}

Status hook_cuMemHostAlloc(void** output, size_t bytes, unsigned flags) {
  return allocate_into(
      driver(), output, AllocArgs{Kind::pinned, bytes, {.flags = flags}},
      [&](void** into, size_t size) { return real_cuMemHostAlloc(into, size, flags); });
}

Status hook_cuMemFreeHost(void* pointer) {
  return free_pointer(driver(), pointer, {.is_for_pinned = true}, real_cuMemFreeHost);
}

Status hook_cuMemHostRegister(void* memory, size_t bytes, unsigned flags) {
  return register_memory(real_cuMemHostRegister, memory, bytes, flags);
}

Status hook_cuMemHostRegister_v2(void* memory, size_t bytes, unsigned flags) {
  return register_memory(real_cuMemHostRegister_v2, memory, bytes, flags);
}

Status hook_cuMemHostUnregister(void* memory) {
  return free_handle(driver(), Kind::registered, memory, real_cuMemHostUnregister);
}

}  // namespace vramshim::cuda
