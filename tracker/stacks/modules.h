// Which file an address belongs to, as files are loaded and unloaded.
#pragma once

#include <optional>

#include "tracker/stacks/stacks.h"

namespace vramshim {

void start_modules();

// The frame of the call that returns to `address`, which must be on this thread's stack. It may
// take the loader's lock.
Frame native_frame(uintptr_t returns_to);

// How often a file that native_frame had met was unloaded. Within one era an address keeps its
// meaning. Nothing while a library is being closed.
std::optional<uint32_t> module_era();

// The program's dlclose. Asking the loader at each allocation would make threads contend.
int close_library(void* handle);

}  // namespace vramshim
