// What new memory holds, after its previous owner left a mark in it.
#include <algorithm>
#include <cstring>
#include <vector>

#include "device.h"

namespace {

constexpr unsigned char kMark = 0x17;
constexpr size_t kBytes = 4 * MiB;

std::string describe(const unsigned char* bytes) {
  const auto zeros = static_cast<size_t>(std::count(bytes, bytes + kBytes, 0));
  if (std::memchr(bytes, kMark, kBytes) != nullptr) return "stale";
  if (zeros == kBytes) return "zero";
  const bool repeats = std::memcmp(bytes, bytes + 8, kBytes - 8) == 0;
  return repeats ? "poison" : "mixed";
}

// Reads on a non-blocking stream, which would overtake a fill that is only queued elsewhere.
std::string read_and_mark(CUdeviceptr block, CUstream stream) {
  std::vector<unsigned char> copy(kBytes);
  MUST(cuMemcpyDtoHAsync(copy.data(), block, kBytes, stream));
  MUST(cuMemsetD8Async(block, kMark, kBytes, stream));
  MUST(cuStreamSynchronize(stream));
  return describe(copy.data());
}

}  // namespace

CASE(fill) {
  use_device();
  CUstream stream = new_stream();
  for (const std::string when : {"new ", "reused "}) {
    CUdeviceptr block = allocate(kBytes);
    fact(when + "plain", read_and_mark(block, stream));
    MUST(cuMemFree(block));

    size_t pitch = 0;
    MUST(cuMemAllocPitch(&block, &pitch, 4 * KiB, kBytes / (4 * KiB), 4));
    fact(when + "pitched", read_and_mark(block, stream));
    MUST(cuMemFree(block));

    MUST(cuMemAllocAsync(&block, kBytes, stream));
    fact(when + "stream-ordered", read_and_mark(block, stream));
    MUST(cuMemFreeAsync(block, stream));

    void* host = nullptr;
    MUST(cuMemHostAlloc(&host, kBytes, 0));
    fact(when + "pinned", describe(static_cast<unsigned char*>(host)));
    std::memset(host, kMark, kBytes);
    MUST(cuMemFreeHost(host));
  }
  MUST(cuStreamSynchronize(stream));
}
