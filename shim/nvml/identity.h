// Which of CUDA's devices NVML means. NVML lists every GPU, in an order of its own.
#pragma once

#include <optional>
#include <string>

#include "shim/nvml/functions.h"

namespace vramshim::nvml {

// As DeviceIdentity has it. Empty for a GPU that is split by MIG, whose instances are the devices.
std::string cuda_uuid(Handle device);

Status find_by_cuda_uuid(const std::string& uuid, Handle& device);

// The index that CUDA gives the device in this process, or will once it starts. Empty if the device
// is hidden, or its place cannot be told. Neither loads nor starts CUDA.
std::optional<int> cuda_index(const std::string& uuid);

}  // namespace vramshim::nvml
