// The beginnings and ends of CUDA's captures, streams and contexts.
#include "base/log.h"
#include "shim/core/allocate.h"
#include "shim/core/lifetimes.h"
#include "shim/cuda/cuda_driver.h"

namespace vramshim::cuda {
namespace {

Status begin(auto& real, bool per_thread, CUstream stream, auto... more) {
  return begin_capture(driver(), Stream(stream, per_thread), [&] { return real(stream, more...); });
}

Status end(auto& real, bool per_thread, CUstream handle, CUgraph* graph) {
  const Stream stream(handle, per_thread);
  return end_capture(
      driver(), stream, [&] { return real(handle, graph); },
      [&](Status) { return !driver().is_capturing(stream); });
}

Status destroy(auto& real, CUstream stream) {
  return destroy_stream(driver(), Stream(stream), [&] { return real(stream); });
}

Status destroy_if_known(CUcontext handle, Call real, FunctionRef<bool()> is_gone) {
  DeviceContext* context = driver().known_context(handle);
  return context == nullptr ? real() : destroy_context(*context, real, is_gone);
}

bool always() { return true; }

bool primary_is_active(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  return real_cuDevicePrimaryCtxGetState(device, &flags, &active) == success && active != 0;
}

// Null if it is not active. The retain is only to learn the handle, and is given back at once.
CUcontext primary_context(CUdevice device) {
  CUcontext handle = nullptr;
  if (driver().known_device(device) == nullptr || !primary_is_active(device) ||
      real_cuDevicePrimaryCtxRetain(&handle, device) != success) {
    return nullptr;
  }
  real_cuDevicePrimaryCtxRelease_v2(device);
  return handle;
}

Status release_primary(auto& real, CUdevice device) {
  return destroy_if_known(
      primary_context(device), [&] { return real(device); },
      [&] { return !primary_is_active(device); });
}

Status reset_primary(auto& real, CUdevice device) {
  return destroy_if_known(primary_context(device), [&] { return real(device); }, &always);
}

}  // namespace

Status hook_cuStreamBeginCapture(CUstream stream) {
  return begin(real_cuStreamBeginCapture, false, stream);
}

Status hook_cuStreamBeginCapture_ptsz(CUstream stream) {
  return begin(real_cuStreamBeginCapture_ptsz, true, stream);
}

Status hook_cuStreamBeginCapture_v2(CUstream stream, int mode) {
  return begin(real_cuStreamBeginCapture_v2, false, stream, mode);
}

Status hook_cuStreamBeginCapture_v2_ptsz(CUstream stream, int mode) {
  return begin(real_cuStreamBeginCapture_v2_ptsz, true, stream, mode);
}

Status hook_cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const void* nodes,
                                        const void* edges, size_t count, int mode) {
  return begin(real_cuStreamBeginCaptureToGraph, false, stream, graph, nodes, edges, count, mode);
}

Status hook_cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const void* nodes,
                                             const void* edges, size_t count, int mode) {
  return begin(real_cuStreamBeginCaptureToGraph_ptsz, true, stream, graph, nodes, edges, count,
               mode);
}

Status hook_cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return end(real_cuStreamEndCapture, false, stream, graph);
}

Status hook_cuStreamEndCapture_ptsz(CUstream stream, CUgraph* graph) {
  return end(real_cuStreamEndCapture_ptsz, true, stream, graph);
}

Status hook_cuStreamDestroy(CUstream stream) { return destroy(real_cuStreamDestroy, stream); }

Status hook_cuStreamDestroy_v2(CUstream stream) { return destroy(real_cuStreamDestroy_v2, stream); }

// A green context passes for an ordinary one, but its memory is the primary context's and outlives
// it.
Status hook_cuGreenCtxCreate(void* context, void* resources, CUdevice index, unsigned flags) {
  const Status status = with_room_made(
      driver(), [&] { return real_cuGreenCtxCreate(context, resources, index, flags); });
  if (Device* device = status == success ? driver().device(index) : nullptr) {
    log(LogLevel::info, "cuda device {} has a green context: new allocations are not pooled",
        index);
    device->pool.is_switched_off = true;
  }
  return status;
}

// This may be the primary context's last release.
Status hook_cuGreenCtxDestroy(void* context) {
  for (Pool* pool : driver().pools()) pool->release(std::nullopt);
  return real_cuGreenCtxDestroy(context);
}

Status hook_cuCtxDestroy(CUcontext handle) {
  return destroy_if_known(handle, [&] { return real_cuCtxDestroy(handle); }, &always);
}

Status hook_cuCtxDestroy_v2(CUcontext handle) {
  return destroy_if_known(handle, [&] { return real_cuCtxDestroy_v2(handle); }, &always);
}

// The context must be current, and stops being so when its last user detaches.
Status hook_cuCtxDetach(CUcontext handle) {
  const auto is_gone = [&] {
    CUcontext current = nullptr;
    CUdevice device = 0;
    return real_cuCtxGetCurrent(&current) != success || current != handle ||
           real_cuCtxGetDevice(&device) != success;
  };
  return destroy_if_known(handle, [&] { return real_cuCtxDetach(handle); }, is_gone);
}

Status hook_cuDevicePrimaryCtxRelease(CUdevice device) {
  return release_primary(real_cuDevicePrimaryCtxRelease, device);
}

Status hook_cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return release_primary(real_cuDevicePrimaryCtxRelease_v2, device);
}

Status hook_cuDevicePrimaryCtxReset(CUdevice device) {
  return reset_primary(real_cuDevicePrimaryCtxReset, device);
}

Status hook_cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return reset_primary(real_cuDevicePrimaryCtxReset_v2, device);
}

}  // namespace vramshim::cuda
