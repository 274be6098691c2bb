// What a sanitizer in the program must be told about us.
#include "base/loader.h"

extern "C" {

// GCC's shared ASan aborts if any library is loaded before it, for fear of one that replaces
// malloc. We do not. A program's own defaults, and ASAN_OPTIONS, outrank these.
[[gnu::visibility("default")]] VRAMSHIM_BEFORE_SANITIZERS const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

// ThreadSanitizer sees our calls of malloc and memcpy, but not the atomics that order them.
[[gnu::visibility("default")]] VRAMSHIM_BEFORE_SANITIZERS const char*
__tsan_default_suppressions() {
  return "race:libvramshim.so";
}

}  // extern "C"
