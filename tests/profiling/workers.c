// Native code for threads of a Python program. Each takes a CUDA context.
#include <cuda.h>

void* once(void* context) {
  CUdeviceptr pointer = 0;
  cuCtxSetCurrent(context);
  cuMemAlloc(&pointer, 1 << 20);
  return (void*)pointer;
}

void forever(void* context) {
  for (;;) cuMemFree((CUdeviceptr)once(context));
}
