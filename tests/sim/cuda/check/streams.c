// Streams, events, capture and graphs.
#include <pthread.h>

#include "check.h"

static CUevent new_event(void) {
  CUevent event;
  OK(cuEventCreate(&event, 0));
  return event;
}

static CUgraphExec finish_capture(CUstream stream) {
  CUgraph graph;
  CUgraphExec instance;
  OK(cuStreamEndCapture(stream, &graph));
  OK(cuGraphInstantiateWithFlags(&instance, graph, 0));
  OK(cuGraphDestroy(graph));
  return instance;
}

CASE(slow_work_holds_up_only_its_stream) {
  use_device(0);
  const CUdeviceptr address = allocate(4);
  for (int i = 0; i < 64; ++i) hold(new_stream(CU_STREAM_NON_BLOCKING));
  const CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  unsigned word = 5;
  sem_t* gate = hold(stream);
  OK(cuMemsetD32(address, 1, 1));
  OK(cuMemcpyHtoDAsync(address, &word, 4, stream));
  word = 6;
  EQUAL(first_word(address), 1);
  sem_post(gate);
  OK(cuStreamSynchronize(stream));
  EQUAL(first_word(address), 5);
}

CASE(the_legacy_stream_waits_for_blocking_streams) {
  use_device(0);
  const CUdeviceptr address = allocate(4);
  release_soon(hold(CU_STREAM_PER_THREAD));
  OK(cuMemsetD32Async(address, 9, 1, CU_STREAM_PER_THREAD));
  EQUAL(first_word(address), 9);
}

CASE(events_outlive_a_stream_whose_handle_is_reused) {
  use_device(0);
  const CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  const CUevent event = new_event();
  sem_t* gate = hold(stream);
  OK(cuEventRecord(event, stream));
  OK(cuStreamDestroy(stream));
  CHECK(new_stream(CU_STREAM_NON_BLOCKING) == stream);
  OK(cuStreamQuery(stream));
  OK(cuStreamWaitEvent(stream, event, 0));
  FAILS(cuStreamQuery(stream), NOT_READY);
  sem_post(gate);
  OK(cuStreamSynchronize(stream));
  OK(cuEventQuery(event));
}

#if CUDA_VERSION >= 12050
CASE(a_context_event_covers_every_stream) {
  const CUcontext context = use_device(0);
  const CUevent event = new_event();
  sem_t* gate = hold(new_stream(CU_STREAM_NON_BLOCKING));
  OK(cuCtxRecordEvent(context, event));
  FAILS(cuEventQuery(event), NOT_READY);
  OK(cuCtxWaitEvent(use_device(1), event));
  release_soon(gate);
  first_word(allocate(4));
  OK(cuEventQuery(event));
}
#endif

static void* try_allocation(void* result) {
  CUdeviceptr address;
  use_device(0);
  *(CUresult*)result = cuMemAlloc(&address, 4);
  return NULL;
}

static void allocate_in_capture(CUstreamCaptureMode mode, int from_other_thread, int allowed) {
  const CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUresult result;
  CUgraph graph;
  OK(cuStreamBeginCapture(stream, mode));
  if (from_other_thread) {
    pthread_t thread;
    EQUAL(pthread_create(&thread, NULL, try_allocation, &result), 0);
    pthread_join(thread, NULL);
  } else {
    try_allocation(&result);
  }
  EQUAL(result, allowed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EQUAL(cuStreamEndCapture(stream, &graph),
        allowed ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

CASE(capture_modes_decide_who_may_allocate) {
  use_device(0);
  allocate_in_capture(CU_STREAM_CAPTURE_MODE_GLOBAL, 0, 0);
  allocate_in_capture(CU_STREAM_CAPTURE_MODE_GLOBAL, 1, 0);
  allocate_in_capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 0, 0);
  allocate_in_capture(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1, 1);
  allocate_in_capture(CU_STREAM_CAPTURE_MODE_RELAXED, 0, 1);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  OK(cuThreadExchangeStreamCaptureMode(&mode));
  allocate_in_capture(CU_STREAM_CAPTURE_MODE_GLOBAL, 0, 1);
}

CASE(some_calls_break_even_a_relaxed_capture) {
  use_device(0);
  const CUstream stream = new_stream(0), fork = new_stream(0);
  const CUdeviceptr address = allocate(4);
  const CUevent event = new_event();
  CUgraph graph;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  FAILS(cuCtxSynchronize(), STREAM_CAPTURE_UNSUPPORTED);
  FAILS(cuMemsetD32(address, 0, 1), STREAM_CAPTURE_IMPLICIT);
  FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_INVALIDATED);

  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  OK(cuEventRecord(event, stream));
  OK(cuStreamWaitEvent(fork, event, 0));
  OK(cuMemsetD32Async(address, 0, 1, fork));
  FAILS(cuStreamEndCapture(stream, &graph), STREAM_CAPTURE_UNJOINED);
}

CASE(a_graph_takes_memory_at_launch_and_keeps_it_until_trimmed) {
  use_device(0);
  const CUstream stream = new_stream(0);
  CUdeviceptr result = allocate(2 * MIB), scratch;
  cuuint64_t reserved;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuMemAllocAsync(&scratch, 64 * MIB, stream));
  OK(cuMemsetD32Async(scratch, 3, 1, stream));
  OK(cuMemcpyDtoDAsync(result, scratch, 4, stream));
  OK(cuMemFreeAsync(scratch, stream));
  const CUgraphExec instance = finish_capture(stream);
  EQUAL(counters(0).bytes, 2 * MIB);
  for (int i = 0; i < 10; ++i) OK(cuGraphLaunch(instance, stream));
  EQUAL(first_word(result), 3);
  OK(cuCtxSynchronize());
  OK(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &reserved));
  EQUAL(reserved, 64 * MIB);
  OK(cuDeviceGraphMemTrim(0));
  EQUAL(counters(0).bytes, 2 * MIB);
}

FATAL_CASE(a_graph_that_runs_past_an_allocation_aborts, "gpusim: overrun") {
  use_device(0);
  const CUstream stream = new_stream(0);
  const CUdeviceptr address = allocate(400);
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuMemsetD8Async(address, 0, 400, stream));
  const CUgraphExec instance = finish_capture(stream);
  OK(cuMemFree(address));
  EQUAL(allocate(4), address);
  OK(cuGraphLaunch(instance, stream));
  cuStreamSynchronize(stream);
}
