// Tells a framework's own allocator from any other caller, by the frames on this thread's stack.
// Neither function needs stacks to be on. Call them under no lock.
#pragma once

#include <optional>

// c10::reportMemoryUsageToProfiler, as PyTorch has called it since 2.0.
#define VRAMSHIM_PYTORCH_REPORT "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

namespace vramshim {

bool pytorch_has_its_cache_on();

struct CallingCache {
  int attempts = 1;
  bool is_pytorch = false;
  bool reports_tensors = false;  // through the functions that we export
};

// Set if the caller may be a cache, which will cut up what it gets and never asks for the rest.
std::optional<CallingCache> calling_cache();

// How often the caller asks before it gives up, freeing what it can in between. 1 if unsure.
int attempts_of_caller();

}  // namespace vramshim
