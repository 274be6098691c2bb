// The runtime's codes, last-error state and queries.
#include "../facts.h"

namespace {

void code_and_last_error(const std::string& key, cudaError_t code) {
  fact(key, "gives " + std::to_string(code) + ", last error " + std::to_string(cudaGetLastError()));
}

void describe_pointer(const std::string& key, const void* pointer) {
  cudaPointerAttributes attributes{};
  code_and_last_error(key, cudaPointerGetAttributes(&attributes, pointer));
  fact(key + " type", attributes.type);
  fact(key + " device", attributes.device);
  fact(key + " is a device address", attributes.devicePointer == pointer);
}

}  // namespace

CASE(pointers) {
  for (const std::string when : {"new ", "reused "}) {
    char* block;
    MUST(cudaMalloc(&block, 3 * MiB));
    describe_pointer(when + "interior", block + 1000);
    code_and_last_error(when + "interior free", cudaFree(block + 512));
    MUST(cudaFree(block));
    describe_pointer(when + "freed", block);
    code_and_last_error(when + "second free", cudaFree(block));

    MUST(cudaMallocHost(&block, 3 * MiB));
    describe_pointer(when + "pinned", block);
    MUST(cudaFreeHost(block));
    describe_pointer(when + "freed pinned", block);
  }
  void* block;
  code_and_last_error("size 0", cudaMalloc(&block, 0));
  code_and_last_error("null free", cudaFree(nullptr));
}

CASE(refusal) {
  void* block;
  size_t pitch;
  MUST(cudaMalloc(&block, 64 * MiB));
  MUST(cudaFree(block));
  code_and_last_error("plain", cudaMalloc(&block, oversized_bytes()));
  code_and_last_error("pitched", cudaMallocPitch(&block, &pitch, MiB, oversized_bytes() / MiB));
  code_and_last_error("stream-ordered", cudaMallocAsync(&block, oversized_bytes(), nullptr));
  code_and_last_error("a small one afterwards", cudaMalloc(&block, MiB));
}

// Only for runs with a cap: without one, the last request would take the whole device.
CASE(totals) {
  size_t free, total;
  cudaDeviceProp properties;
  MUST(cudaMemGetInfo(&free, &total));
  MUST(cudaGetDeviceProperties(&properties, 0));
  fact("cudaMemGetInfo", total);
  fact("totalGlobalMem", properties.totalGlobalMem);
  if (free > 2 * GiB) return;
  void* block;
  fact("asking for all that is free", cudaMalloc(&block, free));
}
