// A preload that makes every cudaMalloc managed: the other way to outgrow a device, to compare
// with.
#include <dlfcn.h>

#include <cstddef>

extern "C" int cudaMalloc(void** pointer, size_t bytes) {
  using Allocate = int (*)(void**, size_t, unsigned);
  static const auto allocate =
      reinterpret_cast<Allocate>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAllocManaged"));
  constexpr size_t most_bytes = size_t{1} << 30;  // too much managed memory can hang a GPU
  constexpr int out_of_memory = 2;
  constexpr unsigned attach_global = 1;
  return bytes > most_bytes ? out_of_memory : allocate(pointer, bytes, attach_global);
}
