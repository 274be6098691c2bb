// A program as it would have been written for release 0.1.0, and built with that release's header.
//
//     client work    allocates memory of each kind, and prints what it gets
//     client hold    the same, and then keeps its memory until its input ends
//     client api     calls every function of the C API
#include <cuda.h>
#include <stdio.h>
#include <string.h>

#include "0.1.0/vramshim.h"

#define MIB ((size_t)1 << 20)
#define SHOW(value) printf("%s = %lld\n", #value, (long long)(value))

static CUstream stream;

static void work(void) {
  CUdeviceptr block = 0, kept = 0, managed = 0, ordered = 0, huge = 0;
  void* pinned = NULL;
  size_t free_bytes = 0, total = 0;
  unsigned char first = 1;
  for (int i = 0; i < 10; i++) {
    if (cuMemAlloc(&block, 4 * MIB) != CUDA_SUCCESS) break;
    cuMemsetD8(block, 7, 1);
    cuMemFree(block);
  }
  SHOW(cuMemAlloc(&block, 4 * MIB));
  cuMemcpyDtoH(&first, block, 1);
  SHOW(first);
  SHOW(cuMemAlloc(&kept, 64 * MIB));
  SHOW(cuMemAllocManaged(&managed, 8 * MIB, CU_MEM_ATTACH_GLOBAL));
  SHOW(cuMemAllocAsync(&ordered, 2 * MIB, stream));
  SHOW(cuMemFreeAsync(ordered, stream));
  SHOW(cuMemHostAlloc(&pinned, 16 * MIB, 0));
  cuMemGetInfo(&free_bytes, &total);
  SHOW(total);
  if (total < 3072 * MIB) SHOW(cuMemAlloc(&huge, 3072 * MIB));
  cuMemFree(block);
  SHOW(cuMemAlloc(&block, 4 * MIB));
  cuMemFree(block);
}

static void show_stats(const vramshim_stats* stats) {
  SHOW(stats->used_bytes);
  SHOW(stats->idle_bytes);
  SHOW(stats->largest_free_bytes);
  SHOW(stats->unassigned_bytes);
  SHOW(stats->reserved_bytes);
  SHOW(stats->limit_bytes);
  SHOW(stats->device_free_bytes);
  SHOW(stats->device_total_bytes);
}

static void api(void) {
  CUdeviceptr kept = 0, freed = 0;
  cuMemAlloc(&kept, 8 * MIB);
  cuMemAlloc(&freed, 4 * MIB);
  cuMemFree(freed);

  // A structure that grew would be written past its old end.
  struct {
    vramshim_stats stats;
    uint64_t after_stats;
    vramshim_allocation found;
    uint64_t after_found;
  } out = {.after_stats = 1, .after_found = 1};
  SHOW(vramshim_device_stats(VRAMSHIM_CUDA, 0, &out.stats));
  show_stats(&out.stats);
  SHOW(vramshim_device_stats(VRAMSHIM_CUDA, VRAMSHIM_PINNED_HOST, &out.stats));
  SHOW(out.stats.limit_bytes == VRAMSHIM_NONE);
  SHOW(vramshim_device_stats(VRAMSHIM_CUDA, 9, &out.stats));
  SHOW(vramshim_device_stats(VRAMSHIM_CUDA, 0, NULL));
  SHOW(vramshim_find((char*)kept + 100, &out.found));
  SHOW(out.found.base == (void*)kept && out.found.stream == NULL);
  SHOW(out.found.size);
  SHOW(out.found.api);
  SHOW(out.found.device);
  SHOW(vramshim_find(&out, &out.found));
  SHOW(out.after_stats + out.after_found);
  SHOW(vramshim_record_stream((void*)kept, stream));

  uint64_t bytes = 0;
  SHOW(vramshim_release_device(VRAMSHIM_CUDA, 0, &bytes));
  SHOW(bytes);
  vramshim_scope* scope = NULL;
  void* scratch = NULL;
  SHOW(vramshim_scope_begin(VRAMSHIM_CUDA, stream, &scope));
  SHOW(vramshim_scope_allocate(scope, 2 * MIB, &scratch));
  SHOW(vramshim_scope_allocate(scope, 2048 * MIB, &scratch));
  SHOW(vramshim_scope_end(scope));
  SHOW(vramshim_stream_stats(VRAMSHIM_CUDA, stream, &out.stats));
  show_stats(&out.stats);
  SHOW(vramshim_release_stream(VRAMSHIM_CUDA, stream, &bytes));
  SHOW(bytes);
  cuMemFree(kept);
  SHOW(vramshim_release_all(&bytes));
  SHOW(bytes);
}

int main(int argc, char** argv) {
  CUcontext context = NULL;
  if (argc != 2 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuStreamCreate(&stream, 0)) {
    return 1;
  }
  if (strcmp(argv[1], "api") == 0) {
    api();
  } else {
    work();
  }
  if (strcmp(argv[1], "hold") == 0) {
    puts("holding");
    fflush(stdout);
    getchar();
  }
  return 0;
}
