// What allocating, freeing and waiting do to a stream capture.
#include <unistd.h>

#include <thread>

#include "device.h"

namespace {

using Call = std::function<CUresult()>;

constexpr struct {
  CUstreamCaptureMode value;
  const char* name;
} kModes[] = {{CU_STREAM_CAPTURE_MODE_GLOBAL, "global"},
              {CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "thread-local"},
              {CU_STREAM_CAPTURE_MODE_RELAXED, "relaxed"}};

std::thread call_on_thread(const Call& call, CUresult& code) {
  CUcontext context = nullptr;
  MUST(cuCtxGetCurrent(&context));
  return std::thread([context, &call, &code] {
    cuCtxSetCurrent(context);
    code = call();
  });
}

std::string end_capture(CUstream stream, CUresult call_code) {
  CUgraph graph = nullptr;
  const CUresult code = cuStreamEndCapture(stream, &graph);
  if (code == CUDA_SUCCESS) MUST(cuGraphDestroy(graph));
  MUST(cuStreamDestroy(stream));
  return "gives " + std::to_string(call_code) + ", capture ends with " + std::to_string(code);
}

// `prepare` runs before each capture and returns the call to make inside it.
void call_in_each_capture(const std::string& name, const std::function<Call()>& prepare) {
  for (const auto& mode : kModes) {
    for (const bool same_thread : {true, false}) {
      const Call call = prepare();
      CUstream stream = new_stream();
      CUresult code = CUDA_SUCCESS;
      MUST(cuStreamBeginCapture(stream, mode.value));
      if (same_thread) {
        code = call();
      } else {
        call_on_thread(call, code).join();
      }
      fact(name + ", " + mode.name + (same_thread ? ", same thread" : ", other thread"),
           end_capture(stream, code));
    }
  }
}

// Begins a capture while another thread is inside `call`, and holds it until the call is over.
void capture_during(const std::string& name, const Call& call) {
  CUstream stream = new_stream();
  const SlowWork work(SlowWork::kernels_run() ? SlowWork::kKernel : SlowWork::kHostFunction);
  CUresult code = CUDA_SUCCESS;
  std::thread waiter = call_on_thread(call, code);
  usleep(SlowWork::kNanoseconds / 1000 / 2);
  const CUresult begun = cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  waiter.join();
  MUST(begun);
  fact("capture begins during " + name, end_capture(stream, code));
}

}  // namespace

CASE(capture) {
  use_device();
  call_in_each_capture("cuMemAlloc", [] {
    MUST(cuMemFree(allocate(4 * MiB)));  // a cache hit has to fail as the driver's call would
    return [] {
      CUdeviceptr block = 0;
      return cuMemAlloc(&block, 4 * MiB);
    };
  });
  call_in_each_capture("cuMemFree",
                       [] { return [block = allocate(4 * MiB)] { return cuMemFree(block); }; });
  call_in_each_capture("cuCtxSynchronize", [] { return [] { return cuCtxSynchronize(); }; });
}

CASE(late_capture) {
  use_device();
  capture_during("cuCtxSynchronize", [] { return cuCtxSynchronize(); });
  capture_during("cuMemFree", [block = allocate(64 * MiB)] { return cuMemFree(block); });
}
