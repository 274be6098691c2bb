// Everyday use of the driver's memory calls: the shim must change nothing that these print.
#include <cstring>

#include "device.h"

CASE(reuse) {
  use_device();
  long long sum = 0;
  for (unsigned round = 0; round < 60; ++round) {
    const size_t words = (round % 2 ? 1000 : 400'000) + 64 * (round % 5);
    const CUdeviceptr block = allocate(4 * words);
    MUST(cuMemsetD32(block, round, words));
    sum += read_word(block) + read_word(block + 4 * (words - 1));
    MUST(cuMemFree(block));
  }
  fact("sum", sum);
}

CASE(pointers) {
  use_device();
  unsigned long long ids[2] = {};
  for (unsigned long long& id : ids) {
    const std::string when = &id == ids ? "new " : "reused ";
    const CUdeviceptr block = allocate(3000);
    CUdeviceptr base = 0;
    size_t size = 0;
    MUST(cuMemGetAddressRange(&base, &size, block + 100));
    MUST(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, block));
    fact(when + "range size", static_cast<long long>(size));
    fact(when + "range starts at the block", base == block);
    fact(when + "interior free", cuMemFree(block + 512));
    MUST(cuMemFree(block));
    fact(when + "range after free", cuMemGetAddressRange(&base, &size, block));
    fact(when + "second free", cuMemFree(block));
  }
  fact("buffer IDs differ", ids[0] != ids[1]);
  CUdeviceptr block = 0;
  fact("size 0", cuMemAlloc(&block, 0));
  fact("SIZE_MAX", cuMemAlloc(&block, SIZE_MAX));
  fact("null output", cuMemAlloc(nullptr, 16));
  fact("null free", cuMemFree(0));
}

CASE(pinned) {
  use_device();
  const CUdeviceptr block = allocate(MiB);
  long long sum = 0;
  for (int round = 0; round < 9; ++round) {
    const unsigned choices[] = {0, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTALLOC_WRITECOMBINED};
    void* host = nullptr;
    unsigned flags = 0;
    MUST(cuMemHostAlloc(&host, MiB, choices[round % 3]));
    MUST(cuMemHostGetFlags(&flags, host));
    fact("flags in round " + std::to_string(round), flags);
    std::memset(host, round, MiB);
    MUST(cuMemcpyHtoD(block, host, MiB));
    sum += read_word(block + MiB - 4);
    MUST(cuMemFreeHost(host));
  }
  MUST(cuMemFree(block));
  fact("sum", sum);
}

CASE(graph) {
  use_device();
  CUstream stream = new_stream();
  const CUdeviceptr input = allocate(4);
  const CUdeviceptr output = allocate(4);
  CUdeviceptr scratch = 0;
  // A block of the same size lies idle on this stream, and must not end up in the graph.
  MUST(cuMemAllocAsync(&scratch, MiB, stream));
  MUST(cuMemFreeAsync(scratch, stream));

  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  MUST(cuMemAllocAsync(&scratch, MiB, stream));
  MUST(cuMemcpyDtoDAsync(scratch, input, 4, stream));
  MUST(cuMemcpyDtoDAsync(output, scratch, 4, stream));
  MUST(cuMemFreeAsync(scratch, stream));
  MUST(cuStreamEndCapture(stream, &graph));
  MUST(cuGraphInstantiateWithFlags(&executable, graph, 0));

  int right = 0;
  for (unsigned replay = 1; replay <= 10; ++replay) {
    CUdeviceptr bystander = 0;
    MUST(cuMemAllocAsync(&bystander, MiB, stream));
    MUST(cuMemsetD32Async(bystander, 777, 1, stream));
    MUST(cuMemsetD32Async(input, replay, 1, stream));
    MUST(cuGraphLaunch(executable, stream));
    MUST(cuStreamSynchronize(stream));
    right += read_word(output) == replay && read_word(bystander) == 777;
    MUST(cuMemFreeAsync(bystander, stream));
  }
  fact("right replays", right);
  MUST(cuStreamSynchronize(stream));
  MUST(cuGraphExecDestroy(executable));
  MUST(cuGraphDestroy(graph));
  MUST(cuMemFree(input));
  MUST(cuMemFree(output));
  MUST(cuStreamDestroy(stream));
}

CASE(refusal) {
  use_device();
  CUstream stream = new_stream();
  CUdeviceptr block = 0;
  size_t pitch = 0;
  MUST(cuMemFree(allocate(64 * MiB)));
  fact("plain", cuMemAlloc(&block, oversized_bytes()));
  fact("pitched", cuMemAllocPitch(&block, &pitch, MiB, oversized_bytes() / MiB, 4));
  fact("stream-ordered", cuMemAllocAsync(&block, oversized_bytes(), stream));
  fact("a small one afterwards", cuMemAlloc(&block, MiB));
}
