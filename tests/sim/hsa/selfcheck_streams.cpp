// Streams run apart from each other, and whatever must wait for them does.
#include <unistd.h>

#include <atomic>

#include "selfcheck.h"

namespace {

void gates_hold_one_stream() {
  hipStream_t held = new_stream();
  hipStream_t other = new_stream();
  char* block = device_bytes(200);
  void* pinned = nullptr;
  OK(hipHostMalloc(&pinned, kMiB, 0));
  OK(hipMemset(block, 0, 200));
  OK(hipDeviceSynchronize());
  Gate gate(held);
  OK(hipMemsetAsync(block, 1, 100, held));
  OK(hipMemcpyAsync(pinned, block, 100, hipMemcpyDeviceToHost, held));
  Gate second(other);
  second.open();
  OK(hipMemsetAsync(block + 100, 2, 100, other));
  OK(hipStreamSynchronize(other));
  CHECK(hipStreamQuery(held) == hipErrorNotReady);
  CHECK(read_back(block, 100) == Bytes(100, 0) && read_back(block + 100, 100) == Bytes(100, 2));
  gate.open();
  OK(hipStreamSynchronize(held));
  CHECK(read_back(pinned, 100) == Bytes(100, 1));
  OK(hipHostFree(pinned));
  OK(hipFree(block));
  for (hipStream_t stream : {held, other}) OK(hipStreamDestroy(stream));
}

void events() {
  hipStream_t producer = new_stream();
  hipStream_t consumer = new_stream();
  char* block = device_bytes(200);
  hipEvent_t start = nullptr;
  hipEvent_t filled = nullptr;
  OK(hipEventCreate(&start));
  OK(hipEventCreate(&filled));
  OK(hipEventRecord(start, producer));
  Gate gate(producer);
  OK(hipMemsetAsync(block, 5, 100, producer));
  OK(hipEventRecord(filled, producer));
  OK(hipStreamWaitEvent(consumer, filled, 0));
  OK(hipMemcpyAsync(block + 100, block, 100, hipMemcpyDeviceToDevice, consumer));
  usleep(10'000);
  CHECK(hipEventQuery(filled) == hipErrorNotReady);
  CHECK(hipStreamQuery(consumer) == hipErrorNotReady);
  gate.open();
  OK(hipStreamSynchronize(consumer));
  CHECK(read_back(block + 100, 100) == Bytes(100, 5));
  float milliseconds = 0;
  OK(hipEventSynchronize(filled));
  OK(hipEventElapsedTime(&milliseconds, start, filled));
  CHECK(milliseconds > 0);
  for (hipEvent_t event : {start, filled}) OK(hipEventDestroy(event));
  OK(hipFree(block));
  for (hipStream_t stream : {producer, consumer}) OK(hipStreamDestroy(stream));
}

void slow_work(hipStream_t, hipError_t, void* done) {
  usleep(20'000);
  *static_cast<std::atomic<bool>*>(done) = true;
}

void frees_wait() {
  hipStream_t blocking = new_stream(hipStreamDefault);
  hipStream_t non_blocking = new_stream();
  for (hipStream_t stream : {hipStream_t{}, blocking, non_blocking, hipStreamPerThread}) {
    char* block = device_bytes(100);
    std::atomic<bool> done = false;
    OK(hipStreamAddCallback(stream, slow_work, &done, 0));
    OK(hipFree(block));
    CHECK(done.exchange(false));
    OK(hipStreamAddCallback(stream, slow_work, &done, 0));
    OK(hipDeviceSynchronize());
    CHECK(done);
  }
  for (hipStream_t stream : {blocking, non_blocking}) OK(hipStreamDestroy(stream));
}

void stream_values() {
  hipStream_t waiter = new_stream();
  hipStream_t writer = new_stream();
  void* flag = nullptr;
  OK(hipExtMallocWithFlags(&flag, 8, hipMallocSignalMemory));
  OK(hipStreamWaitValue64(waiter, flag, 42, hipStreamWaitValueEq, ~uint64_t{0}));
  CHECK(hipStreamQuery(waiter) == hipErrorNotReady);
  OK(hipStreamWriteValue64(writer, flag, 42, 0));
  OK(hipStreamSynchronize(waiter));
  OK(hipFree(flag));
  for (hipStream_t stream : {waiter, writer}) OK(hipStreamDestroy(stream));
}

void graphs() {
  hipStream_t stream = new_stream();
  char* block = device_bytes(200);
  OK(hipMemset(block, 0, 200));
  OK(hipDeviceSynchronize());
  OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  OK(hipMemsetAsync(block, 8, 100, stream));
  OK(hipMemcpyAsync(block + 100, block, 100, hipMemcpyDeviceToDevice, stream));
  hipGraph_t graph = nullptr;
  OK(hipStreamEndCapture(stream, &graph));
  CHECK(read_back(block, 200) == Bytes(200, 0));
  hipGraphExec_t executable = nullptr;
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(executable, stream));
  OK(hipStreamSynchronize(stream));
  CHECK(read_back(block, 200) == Bytes(200, 8));
  OK(hipGraphExecDestroy(executable));
  OK(hipGraphDestroy(graph));
  OK(hipFree(block));
  OK(hipStreamDestroy(stream));
}

}  // namespace

std::vector<Check> stream_checks() {
  return {{"gates_hold_one_stream", gates_hold_one_stream},
          {"events", events},
          {"frees_wait", frees_wait},
          {"stream_values", stream_values},
          {"graphs", graphs}};
}
