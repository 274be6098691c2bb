// Libraries and functions that may be missing. A failure does not show in the program's dlerror.
#pragma once

#include <dlfcn.h>

#include "base/loader.h"

namespace vramshim {

// Null if it is missing. Not linked, and local, so that its symbols replace none of the program's.
inline void* load_privately(const char* soname) {
  void* library = dlopen(soname, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) dlerror();
  return library;
}

template <class Pointer>
bool look_up(Pointer& pointer, void* library, const char* name) {
  pointer = reinterpret_cast<Pointer>(next_dlsym()(library, name));
  if (pointer == nullptr) dlerror();
  return pointer != nullptr;
}

}  // namespace vramshim
