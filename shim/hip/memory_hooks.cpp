// HIP's allocations and frees.
#include "shim/core/entry.h"
#include "shim/core/translate.h"
#include "shim/hip/hip_runtime.h"

namespace vramshim::hip {
namespace {

struct Api {
  using Pointer = void*;
  static constexpr Rounding rounding = hip::rounding;
  static constexpr auto& real_allocate = real_hipMalloc;
  static constexpr auto& real_free = real_hipFree;
  static constexpr AddressMap& addresses = hip::addresses;

  static HipRuntime& vendor() { return runtime(); }
  // Like the call that it stands in for, this clears the last error up to ROCm 6.
  static ContextId current() {
    int index = -1;
    real_hipGetDevice.call_found(&index);
    return id_of_device(index);
  }
  static ContextId context_of(Stream stream) {
    const ContextId of_null_stream = current();
    return stream.is_of_current_context() ? of_null_stream
                                          : id_of_device(real_hipGetStreamDeviceId(stream.handle));
  }

  static Status wait() { return real_hipDeviceSynchronize.call_if_found(); }
  // The runtime calls its own exports in these three, and needs much stack.
  static Status record(Context& context, void*& event, void* stream) {
    return guarded_inside(out_of_memory, [&] { return context.record_event(event, stream); });
  }
  // One event is enough only if the null stream waits for all others.
  static Status record_all(Context& context, void*& event) {
    return guarded_inside(out_of_memory, [&] {
      const auto none = [](void*) { return false; };
      const bool is_enough = runtime().streams.all_of(&static_cast<DeviceContext&>(context),
                                                      StreamList::Which::separate, none);
      if (!is_enough) return not_supported;
      // With no work left, whatever the event last stood for is done.
      if (event != nullptr && !runtime().needs_event(nullptr)) return success;
      return runtime().record_event(event, nullptr);
    });
  }
  static Status query(void* event) {
    return guarded_inside(out_of_memory, [&] { return runtime().query_event(event); });
  }
};

// Each call checks its flags differently, and a block remembers them.
enum PinnedCall : size_t { host_malloc, host_alloc, ext_host_alloc, malloc_host, mem_alloc_host };

Status allocate_pinned(auto& real, PinnedCall call, void** output, size_t bytes, auto... flags) {
  const AllocArgs args{Kind::pinned, bytes, {.flags = ((call << 32) | ... | flags)}};
  return allocate_into(runtime(), output, args,
                       [&](void** into, size_t size) { return real(into, size, flags...); });
}

}  // namespace

Status hook_hipMalloc(void** output, size_t bytes) { return Entry<Api>::allocate(output, bytes); }

Status hook_hipExtMallocWithFlags(void** output, size_t bytes, unsigned flags) {
  const auto real = [&](void** into, size_t size) {
    return real_hipExtMallocWithFlags(into, size, flags);
  };
  if (flags == hipMallocSignalMemory) return real(output, bytes);  // 8 bytes, on the host
  const Kind kind = flags == hipDeviceMallocDefault ? Kind::device : Kind::special;
  const AllocArgs args{.kind = kind, .bytes = bytes, .ignores_captures = true};
  return allocate_into(runtime(), output, args, real);
}

Status hook_hipMallocPitch(void** output, size_t* pitch, size_t width, size_t height) {
  return allocate_pitched(
      runtime(), output, pitch, pitched_args(runtime(), width, height, 1),
      [&](size_t rows) { return real_hipMallocPitch(output, pitch, width, rows); });
}

Status hook_hipMemAllocPitch(void** output, size_t* pitch, size_t width, size_t height,
                             unsigned element) {
  const auto real = [&](size_t rows) {
    return real_hipMemAllocPitch(output, pitch, width, rows, element);
  };
  AllocArgs args = pitched_args(runtime(), width, height, 1);
  // Only some versions check the element's size, so each size has blocks of its own.
  args.shape.flags = size_t{element} + 1;
  return allocate_pitched(runtime(), output, pitch, args, real);
}

Status hook_hipMalloc3D(hipPitchedPtr* output, hipExtent extent) {
  const auto real = [&](size_t rows) {
    return real_hipMalloc3D(output, {extent.width, rows, extent.depth});
  };
  const AllocArgs args = pitched_args(runtime(), extent.width, extent.height, extent.depth);
  if (output == nullptr || args.bytes == 0) return real(extent.height);
  const Status status = allocate_pitched(runtime(), &output->ptr, &output->pitch, args, real);
  if (status == success) {
    output->xsize = extent.width;
    output->ysize = extent.height;
  }
  return status;
}

Status hook_hipMallocManaged(void** output, size_t bytes, unsigned flags) {
  return allocate_into(
      runtime(), output, AllocArgs{Kind::managed, bytes},
      [&](void** into, size_t size) { return real_hipMallocManaged(into, size, flags); });
}

Status hook_hipFree(void* pointer) { return Entry<Api>::free(pointer); }

Status hook_hipMallocAsync(void** output, size_t bytes, void* stream) {
  return Entry<Api>::allocate_async<real_hipMallocAsync, false>(output, bytes, stream);
}

Status hook_hipMallocFromPoolAsync(void** output, size_t bytes, void* pool, void* stream) {
  const auto real = [&](void** into, size_t size) {
    return real_hipMallocFromPoolAsync(into, size, pool, stream);
  };
  if (pool == nullptr) return real(output, bytes);
  return allocate_into(runtime(), output, StreamAllocArgs{bytes, Stream(stream), pool}, real);
}

Status hook_hipFreeAsync(void* pointer, void* handle) {
  return Entry<Api>::free_async<real_hipFreeAsync, false>(pointer, handle);
}

Status hook_hipHostMalloc(void** output, size_t bytes, unsigned flags) {
  return allocate_pinned(real_hipHostMalloc, host_malloc, output, bytes, flags);
}

Status hook_hipHostAlloc(void** output, size_t bytes, unsigned flags) {
  return allocate_pinned(real_hipHostAlloc, host_alloc, output, bytes, flags);
}

Status hook_hipExtHostAlloc(void** output, size_t bytes, unsigned flags) {
  return allocate_pinned(real_hipExtHostAlloc, ext_host_alloc, output, bytes, flags);
}

Status hook_hipMallocHost(void** output, size_t bytes) {
  return allocate_pinned(real_hipMallocHost, malloc_host, output, bytes);
}

Status hook_hipMemAllocHost(void** output, size_t bytes) {
  return allocate_pinned(real_hipMemAllocHost, mem_alloc_host, output, bytes);
}

Status hook_hipHostFree(void* pointer) {
  return free_pointer(runtime(), pointer, {.is_for_pinned = true}, real_hipHostFree);
}

Status hook_hipFreeHost(void* pointer) {
  return free_pointer(runtime(), pointer, {.is_for_pinned = true}, real_hipFreeHost);
}

Status hook_hipHostRegister(void* memory, size_t bytes, unsigned flags) {
  return register_host_memory(runtime(), memory, {Kind::registered, bytes},
                              [&] { return real_hipHostRegister(memory, bytes, flags); });
}

Status hook_hipHostUnregister(void* memory) {
  // HIP would release any memory that it knows, a cached block too.
  return free_handle(runtime(), Kind::registered, as_vendor_should_see(runtime(), memory),
                     real_hipHostUnregister);
}

}  // namespace vramshim::hip
