#include "cli/run/framework_caches.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

namespace vramshim {
namespace {

// JAX's "platform" allocator has a cache of its own, at least in 0.10. With "cuda_async" each array
// is one call to the driver, but JAX has that allocator only for CUDA.
const char* uncached_jax_allocator() {
  return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr ? "cuda_async" : "platform";
}

}  // namespace

std::vector<std::string> switch_off_framework_caches(bool pytorchs_too) {
  std::vector<std::pair<const char*, const char*>> switches{
      {"XLA_PYTHON_CLIENT_ALLOCATOR", uncached_jax_allocator()},
      {"XLA_PYTHON_CLIENT_PREALLOCATE", "false"},
      {"NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT", "0"}};
  if (pytorchs_too) switches.emplace_back("PYTORCH_NO_CUDA_MEMORY_CACHING", "1");
  std::vector<std::string> changed;
  for (const auto& [variable, value] : switches) {
    if (std::getenv(variable) != nullptr) continue;
    setenv(variable, value, 1);
    changed.push_back(fmt::format("{}={}", variable, value));
  }
  return changed;
}

}  // namespace vramshim
