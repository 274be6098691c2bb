/* vramshim's C API, for programs that choose to know about it.
 *
 * Link with -lvramshim ahead of the vendor's library, or find these functions with
 * dlsym(RTLD_DEFAULT, ...) or ctypes.CDLL(None) and carry on without them if they are absent.
 *
 * All are safe to call from any thread. They return VRAMSHIM_SUCCESS or an error number that means
 * the same in CUDA and HIP. A `stream` is a CUstream, cudaStream_t or hipStream_t; null is the
 * legacy default stream of the current device. Like any HIP call, they may set HIP's last error.
 */
#ifndef VRAMSHIM_H
#define VRAMSHIM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

enum { VRAMSHIM_CUDA = 0, VRAMSHIM_HIP = 1 }; /* for `api` */

enum {
  VRAMSHIM_SUCCESS = 0,
  VRAMSHIM_INVALID_VALUE = 1, /* a null output, or no such API, device, stream or allocation */
  VRAMSHIM_OUT_OF_MEMORY = 2,
  VRAMSHIM_INACTIVE = 3,       /* disabled, or in a child forked after GPU use */
  VRAMSHIM_NOT_SUPPORTED = 801 /* the memory is the vendor's to reuse, not ours */
};

enum { VRAMSHIM_PINNED_HOST = -1 }; /* for `device` */

#define VRAMSHIM_NONE UINT64_MAX

typedef struct vramshim_stats {
  uint64_t used_bytes;         /* live allocations, after rounding */
  uint64_t idle_bytes;         /* cached; for a stream, what was freed on it and it still holds */
  uint64_t largest_free_bytes; /* the largest block among those */
  /* The rest describe the whole device, for a stream too. */
  uint64_t unassigned_bytes;   /* cached, and held by no stream */
  uint64_t reserved_bytes;     /* charged to the cap */
  uint64_t limit_bytes;        /* VRAMSHIM_NONE if there is no cap */
  uint64_t device_free_bytes;  /* the real figure; VRAMSHIM_NONE if the device has no context */
  uint64_t device_total_bytes; /* the real figure */
  uint64_t for_later_use[8];
} vramshim_stats;

typedef struct vramshim_allocation {
  void* base;
  uint64_t size; /* as requested */
  void* stream;  /* that it was allocated on; null for a plain allocation */
  int32_t api;
  int32_t device; /* VRAMSHIM_PINNED_HOST for pinned memory */
  uint64_t for_later_use[4];
} vramshim_allocation;

/* These take time in proportion to the device's number of blocks. */
int vramshim_device_stats(int api, int device, vramshim_stats* stats);
int vramshim_stream_stats(int api, void* stream, vramshim_stats* stats);

/* These wait for the work that cached blocks are still behind, and give the blocks back to the
 * driver. `freed_bytes` may be null. */
int vramshim_release_stream(int api, void* stream, uint64_t* freed_bytes);
int vramshim_release_device(int api, int device, uint64_t* freed_bytes);
int vramshim_release_all(uint64_t* freed_bytes);

/* Finds the live allocation that holds `pointer`. */
int vramshim_find(const void* pointer, vramshim_allocation* allocation);

/* After its free, the allocation that holds `pointer` is not reused until `stream` has finished
 * the work queued before that free. The stream may be another device's, and may be destroyed in
 * between. A null pointer is harmless. */
int vramshim_record_stream(const void* pointer, void* stream);

/* Scratch memory in stream order. Ending a scope frees what was allocated through it and is still
 * live. End it before its stream is destroyed, and use it from one thread at a time. A begin that
 * fails leaves a null scope, which the other two refuse. */
typedef struct vramshim_scope vramshim_scope;
int vramshim_scope_begin(int api, void* stream, vramshim_scope** scope);
int vramshim_scope_allocate(vramshim_scope* scope, size_t bytes, void** pointer);
int vramshim_scope_end(vramshim_scope* scope);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
