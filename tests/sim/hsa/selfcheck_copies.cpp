// Copies and fills of every shape, compared with what the host computes.
#include <algorithm>

#include "selfcheck.h"

namespace {

// HIP picks its path by size, so the sizes straddle its thresholds.
void copies() {
  for (const size_t size : {size_t{1}, size_t{4099}, kMiB + 2, 9 * kMiB}) {
    const Bytes data = pattern(size);
    char* first = device_bytes(size);
    char* second = device_bytes(size + 8);
    OK(hipSetDevice(1));
    char* peer = device_bytes(size);
    OK(hipSetDevice(0));
    void* pinned = nullptr;
    OK(hipHostMalloc(&pinned, size, 0));
    OK(hipMemset(second, 0xee, size + 8));
    OK(hipMemcpy(first, data.data(), size, hipMemcpyHostToDevice));
    OK(hipMemcpy(second + 3, first, size, hipMemcpyDeviceToDevice));
    OK(hipMemcpyPeer(peer, 1, second + 3, 0, size));
    OK(hipMemcpyAsync(pinned, peer, size, hipMemcpyDeviceToHost, nullptr));
    OK(hipDeviceSynchronize());
    CHECK(read_back(pinned, size) == data);
    CHECK(read_back(second, 3) == Bytes(3, 0xee));
    CHECK(read_back(second + 3 + size, 5) == Bytes(5, 0xee));
    OK(hipHostFree(pinned));
    for (char* block : {first, second, peer}) OK(hipFree(block));
  }
}

void fills() {
  Bytes expected(5000, 1);
  char* block = device_bytes(expected.size());
  OK(hipMemset(block, 1, expected.size()));
  OK(hipMemsetAsync(block + 3, 2, 1002, nullptr));
  std::fill_n(&expected[3], 1002, 2);
  OK(hipMemsetD16(block + 2000, 0x0403, 33));
  for (size_t i = 0; i < 66; ++i) expected[2000 + i] = 3 + i % 2;
  OK(hipMemsetD32(block + 3000, 0x08070605, 35));
  for (size_t i = 0; i < 140; ++i) expected[3000 + i] = 5 + i % 4;
  CHECK(read_back(block, expected.size()) == expected);
  OK(hipFree(block));
}

void pitched() {
  constexpr size_t kHeight = 7;
  for (const size_t width : {301, 320}) {
    const Bytes data = pattern(width * kHeight);
    void* first = nullptr;
    void* second = nullptr;
    size_t pitch = 0;
    OK(hipMallocPitch(&first, &pitch, width, kHeight));
    OK(hipMemAllocPitch(&second, &pitch, width, kHeight, 4));
    CHECK(pitch == 512);
    OK(hipMemcpy2D(first, pitch, data.data(), width, width, kHeight, hipMemcpyHostToDevice));
    OK(hipMemcpy2D(second, pitch, first, pitch, width, kHeight, hipMemcpyDeviceToDevice));
    OK(hipMemset2D(second, pitch, 9, 10, 2));
    Bytes expected = data;
    for (size_t row = 0; row < 2; ++row) std::fill_n(&expected[row * width], 10, 9);
    Bytes result(data.size());
    OK(hipMemcpy2D(result.data(), width, second, pitch, width, kHeight, hipMemcpyDeviceToHost));
    CHECK(result == expected);
    OK(hipFree(first));
    OK(hipFree(second));
  }
}

void three_dimensions() {
  const hipExtent extent{100, 5, 3};
  hipPitchedPtr block{};
  OK(hipMalloc3D(&block, extent));
  OK(hipMemset(block.ptr, 0, block.pitch * 15));
  OK(hipMemset3D(block, 6, extent));
  Bytes expected(block.pitch * 15);
  for (size_t row = 0; row < 15; ++row) std::fill_n(&expected[row * block.pitch], 100, 6);
  CHECK(read_back(block.ptr, expected.size()) == expected);
  OK(hipFree(block.ptr));
}

void arrays() {
  constexpr size_t kRow = size_t{50} * 4;
  constexpr size_t kHeight = 9;
  const Bytes data = pattern(kRow * kHeight);
  const hipChannelFormatDesc format{32, 0, 0, 0, hipChannelFormatKindFloat};
  const uint64_t before = counters(0).bytes;
  hipArray* array = nullptr;
  OK(hipMallocArray(&array, &format, kRow / 4, kHeight, 0));
  CHECK(counters(0).bytes >= before + data.size());
  char* linear = device_bytes(data.size());
  OK(hipMemcpy2DToArray(array, 0, 0, data.data(), kRow, kRow, kHeight, hipMemcpyHostToDevice));
  OK(hipMemcpy2DFromArray(linear, kRow, array, 0, 0, kRow, kHeight, hipMemcpyDeviceToDevice));
  CHECK(read_back(linear, data.size()) == data);
  OK(hipMemset(linear, 3, data.size()));
  OK(hipMemcpy2DToArray(array, 0, 2, linear, kRow, kRow, 1, hipMemcpyDeviceToDevice));
  Bytes expected = data;
  std::fill_n(&expected[2 * kRow], kRow, 3);
  Bytes result(data.size());
  OK(hipMemcpy2DFromArray(result.data(), kRow, array, 0, 0, kRow, kHeight, hipMemcpyDeviceToHost));
  CHECK(result == expected);
  OK(hipFreeArray(array));
  OK(hipFree(linear));
}

void arrays_3d() {
  const hipExtent extent{20, 4, 3};
  Bytes data = pattern(extent.width * extent.height * extent.depth);
  Bytes result(data.size());
  const hipChannelFormatDesc format{8, 0, 0, 0, hipChannelFormatKindUnsigned};
  hipArray* array = nullptr;
  OK(hipMalloc3DArray(&array, &format, extent, 0));
  hipMemcpy3DParms in{};
  in.srcPtr = {data.data(), extent.width, extent.width, extent.height};
  in.dstArray = array;
  in.extent = extent;
  in.kind = hipMemcpyHostToDevice;
  OK(hipMemcpy3D(&in));
  hipMemcpy3DParms out{};
  out.srcArray = array;
  out.dstPtr = {result.data(), extent.width, extent.width, extent.height};
  out.extent = extent;
  out.kind = hipMemcpyDeviceToHost;
  OK(hipMemcpy3D(&out));
  CHECK(result == data);
  OK(hipFreeArray(array));
}

}  // namespace

std::vector<Check> copy_checks() {
  return {{"copies", copies},   {"fills", fills},
          {"pitched", pitched}, {"three_dimensions", three_dimensions},
          {"arrays", arrays},   {"arrays_3d", arrays_3d}};
}
