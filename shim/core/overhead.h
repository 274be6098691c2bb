// The memory that the driver takes for this process's contexts and modules.
#pragma once

#include <cstddef>

namespace vramshim {

struct Device;

// What to charge now. Asked at every miss, memory query and refusal, under Pool::vendor_mutex_.
size_t overhead_of(Device& device);

}  // namespace vramshim
