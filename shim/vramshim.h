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

/* Under `vramshim check`: waits for the devices, examines every live and quarantined block, and
 * reports what is new. Unlike the other functions it returns the number of blocks that were newly
 * found damaged, or -1 if the check is off. */
int vramshim_check_now(void);

/* For an allocator of the program's own, which takes segments from the vendor and cuts them into
 * pieces. Reports then name the holders of the pieces, and show the rest of the segments as idle.
 * The same name and device give the same handle, which lasts as long as the process. There is room
 * for 100; after that, opening gives VRAMSHIM_OUT_OF_MEMORY. */
typedef struct vramshim_suballocator vramshim_suballocator;
int vramshim_suballocator_open(int api, int device, const char* name,
                               vramshim_suballocator** opened);

/* What the calling thread allocates on that device between these two is a segment. A segment's
 * free needs no call. The pairs do not nest. */
int vramshim_segments_begin(vramshim_suballocator* suballocator);
int vramshim_segments_end(vramshim_suballocator* suballocator);

/* Call the second before the piece can be given out again. A pointer that is live already, or for
 * the second one that is not, gives VRAMSHIM_INVALID_VALUE. */
int vramshim_piece_allocated(vramshim_suballocator* suballocator, const void* pointer,
                             size_t bytes);
int vramshim_piece_freed(vramshim_suballocator* suballocator, const void* pointer);

/* The allocator gives up on a request. A refused segment is explained only then, since the
 * allocator may first empty its cache and ask again. */
int vramshim_piece_refused(vramshim_suballocator* suballocator, size_t bytes);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
