// More of the vendors' calls under one name, as in common/gpu.h, and vramshim's own.
#pragma once

#include "common/device.h"
#include "shim/vramshim.h"

// Weak, so that a program also runs without the shim as long as it calls none of them.
#pragma weak vramshim_device_stats
#pragma weak vramshim_stream_stats
#pragma weak vramshim_release_stream
#pragma weak vramshim_release_device
#pragma weak vramshim_release_all
#pragma weak vramshim_find
#pragma weak vramshim_record_stream
#pragma weak vramshim_scope_begin
#pragma weak vramshim_scope_allocate
#pragma weak vramshim_scope_end
#pragma weak vramshim_check_now

#define GPU_PER_THREAD_STREAM ((gpu_stream)2)

extern const int gpu_api;

int gpu_alloc_async(void** pointer, size_t bytes, gpu_stream stream);
int gpu_free_async(void* pointer, gpu_stream stream);
int gpu_alloc_managed(void** pointer, size_t bytes);
int gpu_fill_async(void* pointer, int value, size_t bytes, gpu_stream stream);
int gpu_copy_async(void* to, void* from, size_t bytes, gpu_stream stream);

int gpu_pin(void** pointer, size_t bytes, unsigned flags);
int gpu_unpin(void* pointer);
int gpu_pinned_flags(unsigned* flags, void* pointer);

// The vendor's pools, on device 0.
int gpu_pool_create(void** pool);
int gpu_pool_select(void* pool);
int gpu_pool_alloc(void** pointer, size_t bytes, void* pool, gpu_stream stream);
int gpu_default_pool(void** pool);
int gpu_pool_used(uint64_t* bytes, void* pool);
int gpu_pool_trim(void* pool);
int gpu_pool_keep_all(void* pool);

// Ends a capture, and makes its graph ready to launch.
int gpu_graph_finish(void** graph, gpu_stream stream);
int gpu_graph_launch(void* graph, gpu_stream stream);

// The simulator's allocation around `pointer`, which the shim has no say in.
struct range {
  char* base;
  size_t bytes;
};
struct range driver_range(void* pointer);

// Simulator functions that may fail at any time, for gpusim_fail. A null name ends the list.
struct failure {
  const char* function;
  int code;
};
extern const struct failure driver_failures[];
// What a program sees of an injected failure that is not a lack of memory.
enum { GPU_UNKNOWN_ERROR = 999 };
