// Built by plain `nvcc`, so with the static runtime. That runtime fetches every driver function
// at its first call. It goes no further on a simulated driver, for want of private interfaces.
#include <cstdio>

int main() {
  void* block = nullptr;
  std::printf("cudaMalloc=%d\n", cudaMalloc(&block, 1024));
}
