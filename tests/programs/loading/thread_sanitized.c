// Built with ThreadSanitizer. Its threads take turns by sleeping, which orders nothing in its eyes:
// so a later one outgrows, and frees, the tables that an earlier one has just made in the shim.
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 8 };
static CUcontext context;

static void* allocate(void* turn) {
  const size_t count = (size_t)1 << *(int*)turn;
  usleep(*(int*)turn * 20000);
  int failures = cuCtxSetCurrent(context) != CUDA_SUCCESS;
  CUdeviceptr blocks[1 << THREADS];
  for (size_t i = 0; i < count; i++)
    failures += cuMemAlloc(&blocks[i], (count + i) * 512) != CUDA_SUCCESS;
  *(int*)turn = failures;
  return NULL;
}

int main(void) {
  if (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS) return 1;
  // A new peak would take a mutex, which it does see.
  CUdeviceptr peak = 0;
  if (cuCtxSetCurrent(context) || cuMemAlloc(&peak, 64 << 20) || cuMemFree(peak)) return 1;
  pthread_t threads[THREADS];
  int results[THREADS];
  for (int i = 0; i < THREADS; i++) {
    results[i] = i;
    pthread_create(&threads[i], NULL, allocate, &results[i]);
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(threads[i], NULL);
    printf("failures%d=%d\n", i, results[i]);
  }
  return 0;
}
