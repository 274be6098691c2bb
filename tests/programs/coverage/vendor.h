// The vendors' less common memory calls, under one name each. All return the vendor's own code.
#pragma once

#include <stdint.h>

#include "common/device.h"

// One allocation call and the free that goes with it. `memory` is a pointer or a handle.
struct path {
  const char* name;
  int (*allocate)(void** memory, size_t bytes);
  int (*free)(void* memory);
};
// Each list ends with a null name. Sizes for shaped memory are multiples of 2 MiB.
extern const struct path paths[];
// Calls that take device memory which is not charged: modules, contexts and the like.
extern const struct path unserved_paths[];
// Allocations of any size, with each of the flags that a query can show.
extern const struct path queried_paths[];

// The stream that all stream-ordered calls use, made at first use on the current device.
gpu_stream the_stream(void);

int default_pool(void** pool, int device);
int pool_create(void** pool, int device);
int pool_make_current(void* pool, int device);
int pool_keep_everything(void* pool);
int pool_trim(void* pool);
int pool_destroy(void* pool);
// A null pool is the device's current one.
int pool_allocate(void** pointer, size_t bytes, void* pool);
int pool_free(void* pointer);

enum { ON_HOST = -1 };
int vmm_create(void** handle, size_t bytes, int device);
int vmm_reserve(void** base, size_t bytes);
int vmm_map(void* base, size_t bytes, void* handle);
int vmm_unmap(void* base, size_t bytes);
int vmm_retain(void** handle, void* mapped);
int vmm_release(void* handle);
int vmm_export(int* file, void* handle);
int vmm_import(void** handle, int file);

// Ends the capture on the_stream(), launches its graph and waits.
void launch_captured(void);

// `code` is that of the address range query. The rest is zero where the vendor gave no answer.
struct pointer_facts {
  int code;
  char* base;
  size_t size;
  uint64_t buffer_id;
  int device;
};
struct pointer_facts look_up(void* pointer);
// Says the result of every pointer query, with addresses relative to `pointer`.
void describe(const char* label, char* pointer);

// Notes the size of `device`, which is current, as each call gives it.
void note_sizes(int device);
