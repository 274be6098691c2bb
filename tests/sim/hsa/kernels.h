// No GPU code runs here: the kernels that HIP itself launches are replaced by host code.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sim {

// What a dispatch packet's kernel object points at.
struct Kernel {
  uint8_t descriptor[64];  // first, as the code object has it
  std::string symbol;
  std::vector<size_t> argument_offsets;
};

// Aborts on a kernel that has no replacement.
void run_kernel(uint64_t kernel_object, const void* arguments);

}  // namespace sim
