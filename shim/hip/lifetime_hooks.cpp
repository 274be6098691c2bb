// The beginnings and ends of HIP's captures, streams and devices.
#include "pool/capture_gate.h"
#include "shim/core/lifetimes.h"
#include "shim/hip/hip_runtime.h"

namespace vramshim::hip {
namespace {

Status begin(auto& real, bool per_thread, void* stream, auto... more) {
  return begin_capture(runtime(), Stream(stream, per_thread),
                       [&] { return real(stream, more...); });
}

// Asking the stream would overwrite the last error.
bool ends_capture(Status status) {
  return status == hipErrorStreamCaptureInvalidated || status == hipErrorStreamCaptureUnjoined;
}

Status end(auto& real, bool per_thread, void* stream, void* graph) {
  const auto call = [&] {
    const Status status = real(stream, graph);
    if (status != success) runtime().a_capture_has_failed = true;
    return status;
  };
  return end_capture(runtime(), Stream(stream, per_thread), call, &ends_capture);
}

Status note_stream(Status status, void* const* stream, unsigned flags) {
  if (status != success) return status;
  const bool is_separate = (flags & hipStreamNonBlocking) != 0 || runtime().wait_may_end_early();
  runtime().streams.add(runtime().current_context(), *stream, is_separate);
  return status;
}

}  // namespace

Status hook_hipStreamBeginCapture(void* stream, int mode) {
  return begin(real_hipStreamBeginCapture, false, stream, mode);
}

Status hook_hipStreamBeginCapture_spt(void* stream, int mode) {
  return begin(real_hipStreamBeginCapture_spt, true, stream, mode);
}

Status hook_hipStreamBeginCaptureToGraph(void* stream, void* graph, const void* nodes,
                                         const void* edges, size_t count, int mode) {
  return begin(real_hipStreamBeginCaptureToGraph, false, stream, graph, nodes, edges, count, mode);
}

Status hook_hipStreamEndCapture(void* stream, void* graph) {
  return end(real_hipStreamEndCapture, false, stream, graph);
}

Status hook_hipStreamEndCapture_spt(void* stream, void* graph) {
  return end(real_hipStreamEndCapture_spt, true, stream, graph);
}

Status hook_hipStreamCreate(void** stream) {
  return note_stream(real_hipStreamCreate(stream), stream, hipStreamDefault);
}

Status hook_hipExtStreamCreateWithCUMask(void** stream, uint32_t words, const uint32_t* mask) {
  return note_stream(real_hipExtStreamCreateWithCUMask(stream, words, mask), stream,
                     hipStreamDefault);
}

Status hook_hipStreamCreateWithFlags(void** stream, unsigned flags) {
  return note_stream(real_hipStreamCreateWithFlags(stream, flags), stream, flags);
}

Status hook_hipStreamCreateWithPriority(void** stream, unsigned flags, int priority) {
  return note_stream(real_hipStreamCreateWithPriority(stream, flags, priority), stream, flags);
}

// Such a stream is non-blocking whatever its flags, and its device need not be the current one.
Status hook_hipExecutionCtxStreamCreate(void** stream, void* context, unsigned flags,
                                        int priority) {
  const Status status = real_hipExecutionCtxStreamCreate(stream, context, flags, priority);
  if (status == success)
    runtime().streams.add(runtime().context_of(Stream(*stream)), *stream, true);
  return status;
}

Status hook_hipStreamDestroy(void* stream) {
  const Stream ending(stream);
  return destroy_stream(runtime(), ending, [&] {
    // ROCm 6.3 leaks the events that were recorded since the stream's last wait, and other threads'
    // frees may have recorded some. The destruction would wait anyway.
    if (!process::knobs().free_waits && !ending.is_of_current_context() &&
        runtime().capture_left_on(stream) == hipStreamCaptureStatusNone) {
      if (const CaptureGate::Pass pass; pass) runtime().wait_for_stream(stream);
    }
    return real_hipStreamDestroy(stream);
  });
}

Status hook_hipDeviceReset() {
  DeviceContext* context = runtime().current_context();
  if (context == nullptr) return real_hipDeviceReset();
  Device& device = context->device;
  // ROCm 5.2 forgets allocations without freeing them.
  release(device.pool);
  const auto forget_pools = [&] {
    device.vendor_pools.forget_all();
    return true;
  };
  // A reset leaves the device's events behind.
  const auto reset = [&] {
    return_lent_events(device.pool, *context);
    context->destroy_spare_events([](void* event) { real_hipEventDestroy(event); });
    return real_hipDeviceReset();
  };
  return destroy_context(context->lock, &device, [&] { return context; }, reset, forget_pools);
}

}  // namespace vramshim::hip
