#include "shim/core/overhead.h"

#include "shim/core/process.h"

namespace vramshim {

size_t overhead_of(Device&) { return process::knobs().fixed_overhead; }

}  // namespace vramshim
