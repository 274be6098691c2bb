// Which driver functions each runtime call arrives at. Runs without the shim.
#include <dlfcn.h>

#include "../facts.h"
#include "spy.h"

namespace {

void arrival(const char* name, cudaError_t code) {
  fact(name, take_driver_calls() + (code == 0 ? "" : " (gave " + std::to_string(code) + ")"));
}

}  // namespace

// Shows that the spy sees a call that takes the runtime's route, so that "none" means none.
CASE(control) {
  using GetProcAddress = int (*)(const char*, void**, int, unsigned long long);
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  void* function = nullptr;
  MUST(reinterpret_cast<GetProcAddress>(dlsym(driver, "cuGetProcAddress"))("cuMemFree", &function,
                                                                           11080, 0));
  reinterpret_cast<int (*)(void*)>(function)(nullptr);
  fact("cuMemFree", take_driver_calls());
}

CASE(arrivals) {
  MUST(cudaFree(nullptr));
  arrival("start-up", cudaSuccess);

  void* block;
  size_t first, second;
  cudaDeviceProp properties;
  cudaPointerAttributes attributes;
  cudaIpcMemHandle_t handle;
  cudaPitchedPtr volume;
  arrival("cudaGetDeviceProperties", cudaGetDeviceProperties(&properties, 0));
  arrival("cudaMemGetInfo", cudaMemGetInfo(&first, &second));
  arrival("cudaMalloc", cudaMalloc(&block, MiB));
  arrival("cudaPointerGetAttributes", cudaPointerGetAttributes(&attributes, block));
  arrival("cudaIpcGetMemHandle", cudaIpcGetMemHandle(&handle, block));
  arrival("cudaFree", cudaFree(block));
  arrival("cudaMallocPitch", cudaMallocPitch(&block, &first, 1000, 10));
  arrival("cudaMalloc3D", cudaMalloc3D(&volume, make_cudaExtent(100, 10, 10)));
  arrival("cudaMallocManaged", cudaMallocManaged(&block, 64 * KiB));
  arrival("cudaMallocAsync", cudaMallocAsync(&block, MiB, nullptr));
  arrival("cudaFreeAsync", cudaFreeAsync(block, nullptr));
  arrival("cudaMallocHost", cudaMallocHost(&block, MiB));
  arrival("cudaFreeHost", cudaFreeHost(block));
  arrival("cudaDeviceReset", cudaDeviceReset());
}
