// The GPUs as their drivers see them, whoever uses them. No context is made to ask.
#pragma once

#include <vector>

#include "tracker/account.h"

namespace vramshim {

struct Gpu {
  DeviceIdentity identity;  // with the UUID that a process under the shim gives it
  size_t used_bytes = 0;
};

// NVIDIA's in the order of nvidia-smi, with a MIG device's instances in its place; then AMD's.
std::vector<Gpu> find_gpus();

}  // namespace vramshim
