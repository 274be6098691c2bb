// A HIP program with two faults that it survives. docs/checking.md finds them.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <tuple>

namespace {

constexpr int cells = 1000;

float* make_grid() {
  void* grid = nullptr;
  return hipMalloc(&grid, cells * sizeof(float)) == hipSuccess ? static_cast<float*>(grid)
                                                               : nullptr;
}

bool clear_with_halo(float* grid) {
  return hipMemset(grid, 0, (cells + 1) * sizeof(float)) == hipSuccess;  // there is no halo
}

}  // namespace

int main() {
  float* grid = make_grid();
  float* scratch = make_grid();
  const bool is_cleared = clear_with_halo(grid);
  std::ignore = hipFree(scratch);
  std::ignore = hipMemset(scratch + 10, 0, sizeof(float));
  std::ignore = hipFree(grid);
  std::printf("cleared=%d\n", is_cleared ? 1 : 0);
}
