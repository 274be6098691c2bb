// A library that brings the vendor's with it. It uses the GPU when called, or while it is being
// loaded if PLUGIN_STARTS_EARLY is set.
#include <stdlib.h>

#include "common/device.h"

static bool used;

int use_gpu(void) {
  if (used) return 0;
  used = true;
  start_device(0);
  churn(MIB, 100);
  note_driver("pairs");
  void* pointer = NULL;
  note(gpu_alloc(&pointer, 2 * GIB), "two_gib");
  return 0;
}

__attribute__((constructor)) static void start_early(void) {
  if (getenv("PLUGIN_STARTS_EARLY")) use_gpu();
}
