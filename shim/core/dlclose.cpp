// So that stacks notice an unloaded plugin, without the loader's lock at every allocation. Unlike
// dlopen, dlclose does not care who calls it.
#include <dlfcn.h>

#include "tracker/stacks/modules.h"

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
  return vramshim::close_library(handle);
}
