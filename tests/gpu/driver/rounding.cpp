// How much memory the driver really takes for a request, and which pitches it chooses.
#include <algorithm>
#include <vector>

#include "device.h"

CASE(rounding) {
  use_device();
  const size_t sizes[] = {1,           257,       513,     1025,    4 * KiB + 1, 65 * KiB,
                          300 * KiB,   700 * KiB, MiB,     MiB + 1, 1536 * KiB,  2 * MiB,
                          2 * MiB + 1, 3 * MiB,   5 * MiB, 33 * MiB};
  for (const size_t size : sizes) {
    // Enough blocks to fill several of the driver's pages, however small they are.
    std::vector<CUdeviceptr> blocks(std::clamp<size_t>(64 * MiB / size, 4, 8192));
    const auto before = static_cast<long long>(free_memory());
    for (CUdeviceptr& block : blocks) block = allocate(size);
    const long long taken = before - static_cast<long long>(free_memory());

    std::sort(blocks.begin(), blocks.end());
    CUdeviceptr stride = blocks[1] - blocks[0];
    for (size_t i = 1; i < blocks.size(); ++i) stride = std::min(stride, blocks[i] - blocks[i - 1]);
    fact(std::to_string(size), std::to_string(stride) + " apart, " +
                                   std::to_string(taken / static_cast<long long>(blocks.size())) +
                                   " taken");
    for (const CUdeviceptr block : blocks) MUST(cuMemFree(block));
  }
}

CASE(pitches) {
  use_device();
  for (const size_t width : {1, 100, 512, 513, 1000, 4097, 100'000}) {
    std::string pitches;
    for (const unsigned element : {4, 8, 16}) {
      CUdeviceptr block = 0;
      size_t pitch = 0;
      MUST(cuMemAllocPitch(&block, &pitch, width, 10, element));
      MUST(cuMemFree(block));
      pitches += (pitches.empty() ? "" : ", ") + std::to_string(pitch);
    }
    fact("width " + std::to_string(width) + ", elements of 4, 8, 16", pitches);
  }
}
