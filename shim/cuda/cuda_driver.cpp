#include "shim/cuda/cuda_driver.h"

#include "base/device_names.h"
#include "base/log.h"
#include "shim/vendors.h"

namespace vramshim {

Vendor& cuda_vendor() { return cuda::driver(); }

namespace cuda {
namespace {

static_assert(CUDA_ERROR_INVALID_VALUE == invalid_value &&
              CUDA_ERROR_OUT_OF_MEMORY == out_of_memory &&
              CUDA_ERROR_NOT_INITIALIZED == not_initialised && CUDA_ERROR_NOT_READY == not_ready &&
              CUDA_ERROR_NOT_SUPPORTED == not_supported);

constexpr Quirks cuda_quirks{
    .api = "cuda",
    .rounding = rounding,
    .usual_pitch_step = 512,
    .outlives_context = [](Kind kind) { return kind == Kind::vendor_pool || kind == Kind::vmm; },
    .first_buffer_id = uint64_t{1} << 62,
    .pool_joins_frees = true,
};

Status with_current(CUcontext handle, Call call) {
  CUcontext current = nullptr;
  if (real_cuCtxGetCurrent(&current) == success && current == handle) return call();
  if (const Status status = real_cuCtxPushCurrent_v2(handle)) return status;
  const Status status = call();
  real_cuCtxPopCurrent_v2(&current);
  return status;
}

size_t pool_figure(void* pool, CUmemPool_attribute attribute) {
  cuuint64_t bytes = 0;
  return real_cuMemPoolGetAttribute(pool, attribute, &bytes) == success ? bytes : 0;
}

size_t graph_figure(int device, CUgraphMem_attribute attribute) {
  cuuint64_t bytes = 0;
  real_cuDeviceGetGraphMemAttribute(device, attribute, &bytes);
  return bytes;
}

}  // namespace

CudaDriver::CudaDriver() : Vendor(cuda_quirks, cuda::addresses) {}

std::optional<DeviceIdentity> CudaDriver::describe(int device) {
  size_t total = 0;
  if (real_cuDeviceTotalMem_v2(&total, device) != success) return std::nullopt;
  std::array<char, 256> name{};
  CUuuid uuid{};
  real_cuDeviceGetName(name.data(), name.size() - 1, device);
  real_cuDeviceGetUuid_v2(&uuid, device);
  return DeviceIdentity{quirks.api, device, cuda_device_name(uuid.bytes), name.data(), total};
}

// Copies in any context may be using it, and whether the driver waits for them is not documented.
OtherContexts CudaDriver::pinned_free_rule() { return OtherContexts::fenced; }

bool CudaDriver::has_context_events() {
  int version = 0;
  return !lacks_context_events_ && real_cuDriverGetVersion(&version) == success && version >= 12050;
}

DeviceContext* CudaDriver::known_context(CUcontext handle) {
  return find_live_context([&](const DeviceContext& context) { return context.handle == handle; });
}

DeviceContext* CudaDriver::context_for(CUcontext handle) {
  static constinit thread_local DeviceContext* last = nullptr;
  if (last != nullptr && last->handle == handle && last->is_alive) return last;
  if (handle == nullptr) return nullptr;
  if (DeviceContext* known = known_context(handle)) return last = known;
  CUdevice index = 0;
  if (with_current(handle, [&] { return real_cuCtxGetDevice(&index); }) != success) return nullptr;
  Device* owner = device(index);
  return owner == nullptr ? nullptr : last = &context(*owner, handle);
}

DeviceContext* CudaDriver::current_context() {
  CUcontext handle = nullptr;
  return real_cuCtxGetCurrent(&handle) == success ? context_for(handle) : nullptr;
}

DeviceContext* CudaDriver::context_of(Stream stream) {
  if (stream.is_of_current_context()) return current_context();
  CUcontext handle = nullptr;
  return real_cuStreamGetCtx(stream.handle, &handle) == success ? context_for(handle) : nullptr;
}

Status CudaDriver::within(DeviceContext& context, Call call) {
  return with_current(static_cast<CUcontext>(context.handle), call);
}

Status CudaDriver::relaxed(Call call) { return in_relaxed_mode(call); }

Status CudaDriver::allocate(size_t bytes, Address& base) {
  CUdeviceptr pointer = 0;
  const Status status = real_cuMemAlloc_v2(&pointer, bytes);
  base = pointer;
  return status;
}

Status CudaDriver::allocate_pinned(size_t bytes, Address& base) {
  void* pointer = nullptr;
  const Status status = real_cuMemHostAlloc(&pointer, bytes, 0);
  base = reinterpret_cast<Address>(pointer);
  return status;
}

Status CudaDriver::free(Address base, bool is_pinned) {
  return is_pinned ? real_cuMemFreeHost(reinterpret_cast<void*>(base)) : real_cuMemFree_v2(base);
}

Status CudaDriver::synchronize() { return real_cuCtxSynchronize(); }

Status CudaDriver::memory(DeviceMemory& memory) {
  return real_cuMemGetInfo_v2(&memory.free, &memory.total);
}

Status CudaDriver::record_event(void*& event, void* stream) {
  const Status status = create_event_if_null(event);
  return status == success ? real_cuEventRecord(event, stream) : status;
}

bool CudaDriver::fence_all_streams(DeviceContext& context, Fence& fence) {
  if (lacks_context_events_) return false;
  return fence.add_event(context, [&](void*& event) {
    Status status = create_event_if_null(event);
    if (status == success)
      status = real_cuCtxRecordEvent(static_cast<CUcontext>(context.handle), event);
    if (status == not_supported && !lacks_context_events_.exchange(true) &&
        !process::knobs().free_waits) {
      log(LogLevel::warn,
          "VRAMSHIM_FREE=async needs cuCtxRecordEvent, from CUDA 12.5; with this driver frees "
          "wait");
    }
    return status;
  });
}

Status CudaDriver::create_private_stream(void*& stream) {
  return real_cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
}

Status CudaDriver::fill(Address base, size_t bytes, uint8_t value, void* stream) {
  return real_cuMemsetD8Async(base, value, bytes, stream);
}

Status CudaDriver::copy(Address to, Address from, size_t bytes, void* stream) {
  return real_cuMemcpyAsync(to, from, bytes, stream);
}

Status CudaDriver::wait_for_stream(void* stream) { return real_cuStreamSynchronize(stream); }

Status CudaDriver::query_stream(void* stream) { return real_cuStreamQuery(stream); }

Status CudaDriver::query_event(void* event) {
  return in_relaxed_mode([&] { return real_cuEventQuery(event); });
}

bool CudaDriver::is_capturing(Stream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  return real_cuStreamIsCapturing(stream.handle, &capture) != success ||
         capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

Status CudaDriver::allocate_async(size_t bytes, Stream stream, Address& base) {
  CUdeviceptr pointer = 0;
  const Status status = real_cuMemAllocAsync(&pointer, bytes, static_cast<CUstream>(stream.handle));
  base = pointer;
  return status;
}

Status CudaDriver::free_async(Address base, Stream stream) {
  return real_cuMemFreeAsync(base, static_cast<CUstream>(stream.handle));
}

void* CudaDriver::default_pool(int device) {
  void* pool = nullptr;
  return real_cuDeviceGetDefaultMemPool(&pool, device) == success ? pool : nullptr;
}

void* CudaDriver::current_pool(int device) {
  void* pool = nullptr;
  return real_cuDeviceGetMemPool(&pool, device) == success ? pool : nullptr;
}

size_t CudaDriver::pool_reserved(void* pool) {
  return pool_figure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
}

size_t CudaDriver::pool_used(void* pool) {
  return pool_figure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
}

void CudaDriver::trim_pool(void* pool) { real_cuMemPoolTrimTo(pool, 0); }

size_t CudaDriver::graphs_reserved(int device) {
  return graph_figure(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
}

size_t CudaDriver::graphs_used(int device) {
  return graph_figure(device, CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT);
}

void CudaDriver::trim_graphs(int device) { real_cuDeviceGraphMemTrim(device); }

}  // namespace cuda
}  // namespace vramshim
