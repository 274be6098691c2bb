// A HIP program with a leak, for the hunt in docs/profiling.md. The tests find its lines by their
// comments.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>

constexpr size_t MiB = 1 << 20;

[[gnu::always_inline]] inline float* device_floats(size_t bytes) {
  float* floats = nullptr;
  const hipError_t error = hipMalloc(&floats, bytes);  // the call
  if (error != hipSuccess) {
    std::fprintf(stderr, "leaky: %s\n", hipGetErrorName(error));
    std::exit(1);
  }
  return floats;
}

struct Solver {
  float* grid = nullptr;
  float* snapshot = nullptr;

  [[gnu::noinline]] void step() {
    float* scratch = device_floats(96 * MiB);  // the victim
    (void)hipFree(scratch);
  }

  [[gnu::noinline]] void save() {
    snapshot = device_floats(32 * MiB);  // the leak
  }
};

int main() {
  Solver solver;
  solver.grid = device_floats(256 * MiB);  // the grid
  for (int step = 1; step <= 200; ++step) {
    solver.step();                     // steps
    if (step % 5 == 0) solver.save();  // saves
  }
}
