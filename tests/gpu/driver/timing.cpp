// The cost of allocating and freeing by size, and of the calls that a pool makes in their place.
#include "device.h"

namespace {

constexpr size_t kSizes[] = {512, 64 * KiB, MiB, 16 * MiB, 256 * MiB, GiB};

void time_plain(const std::string& key, size_t size) {
  CUdeviceptr block = 0;
  time_pair(key, [&] { MUST(cuMemAlloc(&block, size)); }, [&] { MUST(cuMemFree(block)); });
}

}  // namespace

CASE(time_calls) {
  CUcontext context = use_device();
  CUstream stream = new_stream();
  CUevent event = nullptr;
  MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  time_call("the clock alone", [] {});
  time_call("cuCtxSynchronize, idle", [] { MUST(cuCtxSynchronize()); });
  time_call("cuCtxGetCurrent", [&] { MUST(cuCtxGetCurrent(&context)); });
  time_call("cuMemGetInfo", [] { free_memory(); });
  time_call("cuEventRecord", [&] { MUST(cuEventRecord(event, stream)); });
  MUST(cuEventSynchronize(event));
  time_call("cuEventQuery, complete", [&] { MUST(cuEventQuery(event)); });

  // Looked up, since drivers before 12.5 lack it.
  const auto record =
      reinterpret_cast<CUresult (*)(CUcontext, CUevent)>(driver_export("cuCtxRecordEvent"));
  if (record == nullptr) return fact("cuCtxRecordEvent", "absent");
  time_call("cuCtxRecordEvent", [&] { MUST(record(context, event)); });
  time_pair(
      "cuCtxRecordEvent + its completion", [&] { MUST(record(context, event)); },
      [&] { MUST(cuEventSynchronize(event)); });
  CUstream more[32];
  for (CUstream& one : more) one = new_stream();
  time_call("cuCtxRecordEvent, 33 streams", [&] { MUST(record(context, event)); });
  MUST(cuCtxSynchronize());
  time_call("cuCtxSynchronize, 33 idle streams", [] { MUST(cuCtxSynchronize()); });
  for (CUstream one : more) MUST(cuStreamDestroy(one));
}

CASE(time_plain) {
  use_device();
  for (const size_t size : kSizes) {
    if (size <= free_memory() / 4) time_plain(size_name(size), size);
  }
  // The driver's best case: a live neighbour keeps the page that small blocks are cut from.
  const CUdeviceptr neighbour = allocate(512);
  time_plain("512 B with a neighbour", 512);
  MUST(cuMemFree(neighbour));
}

CASE(time_stream_ordered) {
  use_device();
  CUstream stream = new_stream();
  CUdeviceptr block = 0;
  for (const size_t size : kSizes) {
    if (size > free_memory() / 4) continue;
    const Step take = [&] { MUST(cuMemAllocAsync(&block, size, stream)); };
    const Step give = [&] { MUST(cuMemFreeAsync(block, stream)); };
    time_pair(size_name(size), take, give);
    // At a wait, the driver's default pool gives its memory back.
    time_pair(size_name(size) + " with a wait", take, [&] {
      give();
      MUST(cuStreamSynchronize(stream));
    });
  }
}

CASE(time_pinned) {
  use_device();
  void* host = nullptr;
  for (const size_t size : {4 * KiB, MiB, 16 * MiB}) {
    time_pair(
        size_name(size), [&] { MUST(cuMemHostAlloc(&host, size, 0)); },
        [&] { MUST(cuMemFreeHost(host)); });
  }
}
