// Every function of NVML that we hook or call. Toolkits often lack nvml.h, so the few types are
// declared here; NVML gives a changed type a new name.
#pragma once

#include <array>

#include "shim/core/hook.h"

namespace vramshim::nvml {

using Handle = struct OpaqueDevice*;

constexpr Status uninitialised = 1;
constexpr Status insufficient_size = 7;
constexpr Status function_not_found = 13;

struct Memory {
  uint64_t total = 0;
  uint64_t free = 0;
  uint64_t used = 0;  // with what the driver reserves
};

struct MemoryV2 {
  unsigned version = sizeof(MemoryV2) | 2U << 24;
  uint64_t total = 0;
  uint64_t reserved = 0;
  uint64_t free = 0;
  uint64_t used = 0;
};

struct ProcessInfo {
  unsigned pid = 0;
  uint64_t bytes = 0;  // all ones if it is not available
  unsigned gpu_instance = 0;
  unsigned compute_instance = 0;
};

struct PciInfo {
  std::array<char, 16> short_text{};
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned device = 0;
  std::array<unsigned, 2> product{};
  std::array<char, 32> text{};
};

using Text = std::array<char, 96>;  // holds any name or UUID

// clang-format off
#define VRAMSHIM_NVML_FUNCTIONS(HOOK, CALL) \
  HOOK(nvmlDeviceGetMemoryInfo, Handle, Memory*) \
  HOOK(nvmlDeviceGetMemoryInfo_v2, Handle, MemoryV2*) \
  CALL(nvmlInit_v2) \
  CALL(nvmlDeviceGetCount_v2, unsigned*) \
  CALL(nvmlDeviceGetHandleByIndex_v2, unsigned, Handle*) \
  CALL(nvmlDeviceGetHandleByUUID, const char*, Handle*) \
  CALL(nvmlDeviceGetUUID, Handle, char*, unsigned) \
  CALL(nvmlDeviceGetName, Handle, char*, unsigned) \
  CALL(nvmlDeviceGetPciInfo_v3, Handle, PciInfo*) \
  CALL(nvmlDeviceGetMigMode, Handle, unsigned*, unsigned*) \
  CALL(nvmlDeviceGetComputeRunningProcesses_v3, Handle, unsigned*, ProcessInfo*)
// clang-format on

inline constexpr std::array<const char*, 1> sonames{"libnvidia-ml.so.1"};
void find_all();
inline constinit HookedLibrary library{{sonames}, find_all};

VRAMSHIM_NVML_FUNCTIONS(VRAMSHIM_DECLARE_REAL, VRAMSHIM_DECLARE_REAL)
VRAMSHIM_NVML_FUNCTIONS(VRAMSHIM_DECLARE_HOOK, VRAMSHIM_SKIP)

}  // namespace vramshim::nvml
