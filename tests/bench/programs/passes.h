// Times a whole program's loop, and prints one line of JSON.
#pragma once

#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

inline void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "bench: %s\n", cudaGetErrorString(error));
  std::exit(1);
}

// `pass(n)` returns a checksum, which must not depend on the allocator.
template <class Pass>
void time_passes(Pass pass) {
  constexpr unsigned warm_passes = 12, timed_passes = 120;
  check(cudaFree(nullptr));
  unsigned checksum = 0;
  for (unsigned n = 0; n < warm_passes; ++n) checksum = checksum * 31 + pass(n);
  const auto start = std::chrono::steady_clock::now();
  for (unsigned n = 0; n < timed_passes; ++n) checksum = checksum * 31 + pass(n);
  check(cudaDeviceSynchronize());
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::printf("{\"us\": %.2f, \"checksum\": %u}\n", time.count() / timed_passes, checksum);
}
