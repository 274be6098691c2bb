// Events, on streams and on whole contexts.
#include "capture.h"
#include "handles.h"
#include "stream.h"

namespace gpusim {
namespace {

using Clock = std::chrono::steady_clock;

// One recording. A later one replaces it in the event, but not for those who already wait.
struct Recording {
  Points work;
  std::shared_ptr<Clock::time_point> time;
  std::shared_ptr<Capture> capture;
  Progress captured;
};

struct Event {
  Context* context;
  unsigned flags;
  Recording last;
};

auto& events = *new Handles<CUevent, Event>;

CUresult create_event(CUevent* handle, unsigned flags) {
  Context* context;
  TRY(current_context(context));
  constexpr unsigned kKnown =
      CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
  REQUIRE(handle && (flags & ~kKnown) == 0, INVALID_VALUE);
  REQUIRE(!(flags & CU_EVENT_INTERPROCESS) || (flags & CU_EVENT_DISABLE_TIMING), INVALID_VALUE);
  *handle = events.add(std::make_shared<Event>(Event{context, flags, {}}));
  return CUDA_SUCCESS;
}

CUresult destroy_event(CUevent handle) {
  return events.remove(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult record(CUevent handle, CUstream stream_handle) {
  std::shared_ptr<Stream> stream;
  TRY(find_stream(stream_handle, stream));
  const auto event = events.find(handle);
  REQUIRE(event && event->context == stream->context, INVALID_HANDLE);
  TRY(check_usable(*stream));
  if (stream->capture) {
    event->last = {{}, nullptr, stream->capture, stream->captured};
    return CUDA_SUCCESS;
  }
  const auto time = std::make_shared<Clock::time_point>();
  const Point point = enqueue(*stream, Start::kAtOnceIfIdle, [time] { *time = Clock::now(); });
  event->last = {{point}, time, nullptr, {}};
  return CUDA_SUCCESS;
}

// Flag 1 asks for an external event node, which differs only in a capture and is not simulated.
CUresult check_flags(CUstream handle, unsigned flags) {
  std::shared_ptr<Stream> stream;
  TRY(find_stream(handle, stream));
  REQUIRE(flags <= 1, INVALID_VALUE);
  if (flags == 0) return CUDA_SUCCESS;
  return stream->capture ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult record_with_flags(CUevent handle, CUstream stream, unsigned flags) {
  TRY(check_flags(stream, flags));
  return record(handle, stream);
}

CUresult stream_wait(CUstream stream_handle, CUevent handle, unsigned flags) {
  TRY(check_flags(stream_handle, flags));
  std::shared_ptr<Stream> stream;
  TRY(find_stream(stream_handle, stream));
  const auto event = events.find(handle);
  REQUIRE(event, INVALID_HANDLE);
  TRY(check_usable(*stream));
  const Recording& last = event->last;
  if (last.capture) return join_capture(*stream, last.capture, last.captured);
  if (stream->capture) {
    return last.work.empty() ? CUDA_SUCCESS
                             : invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  }
  enqueue(*stream, Start::kAtOnceIfIdle, nullptr, last.work);
  return CUDA_SUCCESS;
}

CUresult recorded_work(CUevent handle, Points& work) {
  const auto event = events.find(handle);
  REQUIRE(event, INVALID_HANDLE);
  if (event->last.capture) return invalidate(*event->last.capture, CUDA_ERROR_CAPTURED_EVENT);
  TRY(check_unsafe_call());
  work = event->last.work;
  return CUDA_SUCCESS;
}

CUresult query_event(CUevent handle) {
  Points work;
  TRY(recorded_work(handle, work));
  return all_reached(work) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult synchronize(CUevent handle) {
  Points work;
  TRY(recorded_work(handle, work));
  synchronize_with(work);
  return CUDA_SUCCESS;
}

CUresult elapsed(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  REQUIRE(milliseconds, INVALID_VALUE);
  const auto start = events.find(start_handle), end = events.find(end_handle);
  REQUIRE(start && end && start->last.time && end->last.time, INVALID_HANDLE);
  REQUIRE(((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) == 0, INVALID_HANDLE);
  REQUIRE(all_reached(start->last.work) && all_reached(end->last.work), NOT_READY);
  *milliseconds =
      std::chrono::duration<float, std::milli>(*end->last.time - *start->last.time).count();
  return CUDA_SUCCESS;
}

CUresult context_record(CUcontext context_handle, CUevent handle) {
  Context* context;
  TRY(find_context(context_handle, context));
  const auto event = events.find(handle);
  REQUIRE(event && event->context == context, INVALID_HANDLE);
  TRY(forbid_captures_in(*context));
  event->last = {all_work(*context), nullptr, nullptr, {}};
  return CUDA_SUCCESS;
}

CUresult context_wait(CUcontext context_handle, CUevent handle) {
  Context* context;
  TRY(find_context(context_handle, context));
  const auto event = events.find(handle);
  REQUIRE(event, INVALID_HANDLE);
  if (event->last.capture)
    return invalidate(*event->last.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  TRY(forbid_captures_in(*context));
  context->barrier.insert(context->barrier.end(), event->last.work.begin(), event->last.work.end());
  return CUDA_SUCCESS;
}

}  // namespace

void destroy_events(const Context& context) {
  events.remove_if([&](const Event& event) { return event.context == &context; });
}

EXPORT(cuEventCreate, 2000, create_event, 2);
EXPORT(cuEventDestroy, 2000, destroy_event, 1);
EXPORT(cuEventDestroy_v2, 4000, destroy_event, 1);
EXPORT_TWINS(cuEventRecord, _ptsz, 2000, record, 2);
EXPORT_TWINS(cuEventRecordWithFlags, _ptsz, 11010, record_with_flags, 3);
EXPORT_TWINS(cuStreamWaitEvent, _ptsz, 3020, stream_wait, 3);
EXPORT(cuEventQuery, 2000, query_event, 1);
EXPORT(cuEventSynchronize, 2000, synchronize, 1);
EXPORT(cuEventElapsedTime, 2000, elapsed, 3);
EXPORT(cuEventElapsedTime_v2, 12080, elapsed, 3);
EXPORT(cuCtxRecordEvent, 12050, context_record, 2);
EXPORT(cuCtxWaitEvent, 12050, context_wait, 2);

}  // namespace gpusim
