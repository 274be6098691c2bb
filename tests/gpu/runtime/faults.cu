// Real kernels with each fault that `vramshim check` finds, and a whole program to time under it.
#include <cuda_runtime.h>

#include <cmath>

#include "../facts.h"

namespace {

constexpr int kCells = 1000;

__global__ void set(float* cells, int count, float value) {
  const int cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell < count) cells[cell] = value;
}

__global__ void smooth(float* to, const float* from, int count) {
  const int cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell > 0 && cell + 1 < count) to[cell] = (from[cell - 1] + from[cell] + from[cell + 1]) / 3;
}

void launch_set(float* cells, int count, cudaStream_t stream = nullptr) {
  set<<<(count + 255) / 256, 256, 0, stream>>>(cells, count, 1.0F);
  MUST(cudaGetLastError());
}

float* allocate(size_t cells) {
  float* pointer = nullptr;
  MUST(cudaMalloc(&pointer, cells * sizeof(float)));
  return pointer;
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

}  // namespace

CASE(overrun) {
  float* cells = allocate(kCells);
  launch_set(cells, kCells + 1);
  MUST(cudaFree(cells));
}

CASE(ordered_overrun) {
  cudaStream_t stream = new_stream();
  float* cells = nullptr;
  MUST(cudaMallocAsync(&cells, kCells * sizeof(float), stream));
  launch_set(cells, kCells + 1, stream);
  MUST(cudaFreeAsync(cells, stream));
  MUST(cudaStreamSynchronize(stream));
}

CASE(pinned_overrun) {
  float* cells = nullptr;
  MUST(cudaMallocHost(&cells, kCells * sizeof(float)));
  launch_set(cells, kCells + 1);
  MUST(cudaFreeHost(cells));
}

CASE(managed_overrun) {
  float* cells = nullptr;
  MUST(cudaMallocManaged(&cells, 100 * sizeof(float)));
  launch_set(cells, 101);
  MUST(cudaFree(cells));
}

CASE(write_after_free) {
  float* cells = allocate(kCells);
  MUST(cudaFree(cells));
  launch_set(cells, 1);
  MUST(cudaDeviceSynchronize());
}

CASE(unordered_write) {
  cudaStream_t stream = new_stream();
  float* cells = nullptr;
  MUST(cudaMallocAsync(&cells, kCells * sizeof(float), stream));
  MUST(cudaFreeAsync(cells, stream));
  MUST(cudaStreamSynchronize(stream));
  launch_set(cells, 1, new_stream());
  MUST(cudaDeviceSynchronize());
}

CASE(double_free) {
  float* cells = allocate(kCells);
  MUST(cudaFree(cells));
  fact("code", cudaFree(cells));
}

CASE(interior_free) {
  float* cells = allocate(kCells);
  fact("code", cudaFree(cells + 1));
  MUST(cudaFree(cells));
}

CASE(leak) { allocate(kCells); }

CASE(uninitialised_read) {
  float* from = allocate(kCells);
  float* to = allocate(kCells);
  smooth<<<4, 256>>>(to, from, kCells);
  float result = 0;
  MUST(cudaMemcpy(&result, to + 1, sizeof result, cudaMemcpyDeviceToHost));
  fact("is NaN", std::isnan(result));
  MUST(cudaFree(from));
  MUST(cudaFree(to));
}

// A solver that takes fresh memory for each of its steps.
CASE(stencil) {
  constexpr int cells = 1 << 24;
  float* field = allocate(cells);
  launch_set(field, cells);
  for (int step = 0; step < 500; ++step) {
    float* next = allocate(cells);
    launch_set(next, cells);
    for (int sweep = 0; sweep < 10; ++sweep) {
      smooth<<<cells / 256, 256>>>(next, field, cells);
      smooth<<<cells / 256, 256>>>(field, next, cells);
    }
    MUST(cudaFree(next));
  }
  float middle = 0;
  MUST(cudaMemcpy(&middle, field + cells / 2, sizeof middle, cudaMemcpyDeviceToHost));
  fact("middle", std::to_string(middle));
  MUST(cudaFree(field));
}
