#include "device.h"

namespace {

__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void spin(SlowWork::Flags* flags) {
  if (flags == nullptr) return;
  const unsigned long long start = nanoseconds();
  flags->started = 1;
  __threadfence_system();
  while (!flags->cancelled && nanoseconds() - start < SlowWork::kNanoseconds) {
  }
  flags->finished = 1;
  __threadfence_system();
}

}  // namespace

int launch_slow_kernel(CUstream stream, SlowWork::Flags* flags) {
  spin<<<1, 1, 0, stream>>>(flags);
  return cudaGetLastError();
}
