// The simulated machine: one CPU and some GPUs, and how their handles are numbered.
#pragma once

#include <hsa/hsa.h>

#include "../control.h"

namespace sim {

constexpr size_t kPage = 4096;
constexpr int kHost = GPUSIM_PINNED_HOST;  // in place of a device index

int device_count();
size_t memory_size(int device);

inline hsa_agent_t agent_of(int device) { return {static_cast<uint64_t>(device) + 2}; }
inline int device_of(hsa_agent_t agent) { return static_cast<int>(agent.handle) - 2; }
inline bool exists(int device) { return device >= kHost && device < device_count(); }

struct Pool {
  enum Kind : uint8_t { kCoarse, kFine, kKernarg, kGroup };

  int device;
  Kind kind;

  static Pool of(uint64_t handle) {
    return {device_of({handle >> 8}), static_cast<Kind>(handle & 0xff)};
  }
  uint64_t handle() const { return agent_of(device).handle << 8 | kind; }
  uint32_t global_flags() const {
    if (kind == kCoarse) return HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED;
    if (kind == kFine) return HSA_REGION_GLOBAL_FLAG_FINE_GRAINED;
    return kind == kKernarg ? HSA_REGION_GLOBAL_FLAG_FINE_GRAINED | HSA_REGION_GLOBAL_FLAG_KERNARG
                            : 0;
  }
};

}  // namespace sim
