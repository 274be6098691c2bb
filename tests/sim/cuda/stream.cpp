// The stream calls, and host functions.
#include "stream.h"

#include <algorithm>

#include "capture.h"
#include "handles.h"
#include "lock.h"

#if CUDA_VERSION < 12040
using CUgreenCtx = struct CUgreenCtx_st*;
#endif

namespace gpusim {
namespace {

constexpr int kLeastPriority = 0, kGreatestPriority = -5;

auto& streams = *new Handles<CUstream, Stream>;

std::shared_ptr<Stream> new_stream(Context* context) {
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  return stream;
}

CUresult create_with_priority(CUstream* handle, unsigned flags, int priority) {
  Context* context;
  TRY(current_context(context));
  REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
  const auto stream = new_stream(context);
  stream->flags = flags;
  stream->priority = std::clamp(priority, kGreatestPriority, kLeastPriority);
  *handle = streams.add(stream);
  return CUDA_SUCCESS;
}

CUresult create_stream(CUstream* handle, unsigned flags) {
  return create_with_priority(handle, flags, 0);
}

CUresult get_priority_range(int* least, int* greatest) {
  Context* context;
  TRY(current_context(context));
  put(least, kLeastPriority);
  put(greatest, kGreatestPriority);
  return CUDA_SUCCESS;
}

// Returns at once: queued work goes on, while the handle is free for the next stream.
CUresult destroy_stream(CUstream handle) {
  const auto stream = streams.find(handle);
  REQUIRE(stream, INVALID_HANDLE);
  abandon_capture(*stream);
  streams.remove(handle);
  return CUDA_SUCCESS;
}

template <class T, class Read>
CUresult property(CUstream handle, T* out, Read read) {
  std::shared_ptr<Stream> stream;
  TRY(find_stream(handle, stream));
  REQUIRE(out, INVALID_VALUE);
  *out = read(*stream);
  return CUDA_SUCCESS;
}

CUresult get_stream_id(CUstream handle, unsigned long long* id) {
  return property(handle, id, [](const Stream& stream) { return stream.id; });
}

CUresult get_stream_flags(CUstream handle, unsigned* flags) {
  return property(handle, flags, [](const Stream& stream) { return stream.flags; });
}

CUresult get_priority(CUstream handle, int* priority) {
  return property(handle, priority, [](const Stream& stream) { return stream.priority; });
}

CUresult get_stream_device(CUstream handle, CUdevice* device) {
  return property(handle, device, [](const Stream& stream) { return stream.context->device; });
}

CUresult get_context(CUstream handle, CUcontext* context) {
  return property(handle, context, [](const Stream& stream) { return stream.context->handle(); });
}

CUresult get_context_v2(CUstream handle, CUcontext* context, CUgreenCtx* green) {
  put(green, nullptr);
  return get_context(handle, context);
}

CUresult outstanding_work(CUstream handle, Points& work) {
  std::shared_ptr<Stream> stream;
  TRY(find_stream(handle, stream));
  TRY(forbid_capture_of(*stream));
  TRY(check_unsafe_call());
  work = all_work(*stream);
  return CUDA_SUCCESS;
}

CUresult query_stream(CUstream handle) {
  Points work;
  TRY(outstanding_work(handle, work));
  return all_reached(work) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult synchronize_stream(CUstream handle) {
  Points work;
  TRY(outstanding_work(handle, work));
  synchronize_with(work);
  return CUDA_SUCCESS;
}

CUresult submit_host_work(Stream& stream, const Work& work) {
  const Work unlocked = [work] {
    driver_lock.unlock();
    work();
    driver_lock.lock();
  };
  return submit(stream, {CU_GRAPH_NODE_TYPE_HOST,
                         [unlocked](Stream& on) { enqueue(on, Start::kOnWorker, unlocked); }});
}

CUresult launch_host_function(CUstream handle, CUhostFn function, void* data) {
  std::shared_ptr<Stream> stream;
  TRY(find_stream(handle, stream));
  REQUIRE(function, INVALID_VALUE);
  return submit_host_work(*stream, [=] { function(data); });
}

CUresult add_callback(CUstream handle, CUstreamCallback callback, void* data, unsigned flags) {
  std::shared_ptr<Stream> stream;
  TRY(find_stream(handle, stream));
  REQUIRE(callback && flags == 0, INVALID_VALUE);
  TRY(forbid_capture_of(*stream));
  return submit_host_work(*stream, [=] { callback(handle, CUDA_SUCCESS, data); });
}

}  // namespace

CUresult find_stream(CUstream handle, std::shared_ptr<Stream>& stream) {
  const Thread& thread = this_thread();
  if (handle == nullptr) handle = thread.null_stream;
  if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) {
    stream = streams.find(handle);
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  }
  Context* context;
  TRY(current_context(context));
  auto& slot =
      handle == CU_STREAM_LEGACY ? context->legacy_stream : context->per_thread_streams[thread.id];
  if (!slot) slot = new_stream(context);
  stream = slot;
  return CUDA_SUCCESS;
}

void destroy_streams(Context& context) {
  streams.remove_if([&](Stream& stream) {
    if (stream.context == &context) abandon_capture(stream);
    return stream.context == &context;
  });
  for (const auto& [thread, stream] : context.per_thread_streams) abandon_capture(*stream);
  context.per_thread_streams.clear();
  context.legacy_stream.reset();
}

EXPORT(cuStreamCreate, 2000, create_stream, 2);
EXPORT(cuStreamCreateWithPriority, 5050, create_with_priority, 3);
EXPORT(cuCtxGetStreamPriorityRange, 5050, get_priority_range, 2);
EXPORT(cuStreamDestroy, 2000, destroy_stream, 1);
EXPORT(cuStreamDestroy_v2, 4000, destroy_stream, 1);
EXPORT_TWINS(cuStreamGetId, _ptsz, 12000, get_stream_id, 2);
EXPORT_TWINS(cuStreamGetFlags, _ptsz, 5050, get_stream_flags, 2);
EXPORT_TWINS(cuStreamGetPriority, _ptsz, 5050, get_priority, 2);
EXPORT_TWINS(cuStreamGetDevice, _ptsz, 12080, get_stream_device, 2);
EXPORT_TWINS(cuStreamGetCtx, _ptsz, 9020, get_context, 2);
EXPORT_TWINS(cuStreamGetCtx_v2, _ptsz, 12050, get_context_v2, 3);
EXPORT_TWINS(cuStreamQuery, _ptsz, 2000, query_stream, 1);
EXPORT_TWINS(cuStreamSynchronize, _ptsz, 2000, synchronize_stream, 1);
EXPORT_TWINS(cuLaunchHostFunc, _ptsz, 10000, launch_host_function, 3);
EXPORT_TWINS(cuStreamAddCallback, _ptsz, 5000, add_callback, 4);

}  // namespace gpusim
