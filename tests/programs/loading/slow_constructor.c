// Holds the loader's lock for a while, and then allocates.
#include <cuda.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void allocate_slowly(void) {
  CUcontext context = NULL;
  CUdeviceptr pointer = 0;
  if (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) abort();
  usleep(300000);
  if (cuMemAlloc(&pointer, 32 << 20)) abort();
}
