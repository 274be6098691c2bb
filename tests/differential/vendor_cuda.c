// vendor.h over the CUDA driver API.
#include <cuda.h>

#include "vendor.h"

#define OUTPUT ((CUdeviceptr*)r->output)

static int plain(const struct request* r) { return cuMemAlloc(OUTPUT, r->bytes); }
static int host(const struct request* r) { return cuMemAllocHost(r->output, r->bytes); }
static int pinned(const struct request* r) { return cuMemHostAlloc(r->output, r->bytes, r->flags); }
static int managed(const struct request* r) {
  return cuMemAllocManaged(OUTPUT, r->bytes, r->flags);
}
static int ordered(const struct request* r) { return cuMemAllocAsync(OUTPUT, r->bytes, r->stream); }

static int pitched(const struct request* r) {
  return cuMemAllocPitch(OUTPUT, r->pitch, r->bytes, r->height, r->flags);
}

static int from_pool(const struct request* r) {
  CUmemoryPool pool = NULL;
  CHECK(cuDeviceGetDefaultMemPool(&pool, r->device));
  return cuMemAllocFromPoolAsync(OUTPUT, r->bytes, pool, r->stream);
}

static int registered(const struct request* r) {
  return cuMemHostRegister(r->output ? *r->output : NULL, r->bytes, r->flags);
}

static int array(const struct request* r) {
  const CUDA_ARRAY_DESCRIPTOR shape = {r->bytes, r->height, CU_AD_FORMAT_UNSIGNED_INT8, r->flags};
  return cuArrayCreate((CUarray*)r->output, &shape);
}

static const struct allocator allocators[] = {
    {"cuMemAlloc", PLAIN, plain, 10, {0}},
    {"cuMemAllocPitch", PITCHED, pitched, 3, {4, 4, 16, 3}},
    {"cuMemAllocManaged", MANAGED, managed, 1, {1, 1, 2, 0}},
    {"cuMemAllocHost", PINNED, host, 1, {0}},
    {"cuMemHostAlloc", PINNED, pinned, 3, {0, 1, 6, 0x80}},
    {"cuMemAllocAsync", ORDERED, ordered, 5, {0}},
    {"cuMemAllocFromPoolAsync", ORDERED, from_pool, 1, {0}},
    {"cuMemHostRegister", REGISTERED, registered, 1, {0, 1, 2, 0x80}},
    {"cuArrayCreate", ARRAY, array, 1, {1, 2, 4, 3}},
};

#define RELEASER(name, call)                          \
  static int name(void* pointer, gpu_stream stream) { \
    (void)stream;                                     \
    return call;                                      \
  }
RELEASER(free_plain, cuMemFree((CUdeviceptr)pointer))
RELEASER(free_pinned, cuMemFreeHost(pointer))
RELEASER(free_ordered, cuMemFreeAsync((CUdeviceptr)pointer, stream))
RELEASER(unregister, cuMemHostUnregister(pointer))
RELEASER(free_array, cuArrayDestroy(pointer))

static const struct releaser releasers[] = {
    {"cuMemFree", PLAIN, free_plain},          {"cuMemFreeHost", PINNED, free_pinned},
    {"cuMemFreeAsync", ORDERED, free_ordered}, {"cuMemHostUnregister", REGISTERED, unregister},
    {"cuArrayDestroy", ARRAY, free_array},
};

static int leave_context(void) { return cuCtxSetCurrent(NULL); }

static int set_sync_memops(void* pointer) {
  const unsigned on = 1;
  return cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (CUdeviceptr)pointer);
}

struct vendor vendor_start(void) {
  struct vendor cuda = {
      .per_thread_stream = CU_STREAM_PER_THREAD,
      .allocators = allocators,
      .allocator_count = COUNT(allocators),
      .releasers = releasers,
      .releaser_count = COUNT(releasers),
      .leave_context = leave_context,
      .set_sync_memops = set_sync_memops,
  };
  CHECK(cuInit(0));
  CHECK(cuDeviceGetCount(&cuda.devices));
  return cuda;
}

int vendor_range(void** base, size_t* bytes, void* pointer) {
  return cuMemGetAddressRange((CUdeviceptr*)base, bytes, (CUdeviceptr)pointer);
}

int vendor_attribute(void* output, int attribute, void* pointer) {
  return cuPointerGetAttribute(output, (CUpointer_attribute)attribute, (CUdeviceptr)pointer);
}

int vendor_attributes(unsigned count, int* attributes, void** outputs, void* pointer) {
  return cuPointerGetAttributes(count, (CUpointer_attribute*)attributes, outputs,
                                (CUdeviceptr)pointer);
}

int vendor_host_flags(unsigned* flags, void* pointer) { return cuMemHostGetFlags(flags, pointer); }

int vendor_device_pointer(void** output, void* pointer) {
  return cuMemHostGetDevicePointer((CUdeviceptr*)output, pointer, 0);
}

int vendor_fill(void* pointer, unsigned char value, size_t bytes, gpu_stream stream) {
  return cuMemsetD8Async((CUdeviceptr)pointer, value, bytes, stream);
}

int vendor_blocking_stream_create(gpu_stream* stream) {
  return cuStreamCreate((CUstream*)stream, CU_STREAM_DEFAULT);
}

int vendor_trim_pool(int device) {
  CUmemoryPool pool = NULL;
  CHECK(cuDeviceGetDefaultMemPool(&pool, device));
  return cuMemPoolTrimTo(pool, 0);
}

int vendor_set_capture_mode(enum gpu_capture_mode mode) {
  CUstreamCaptureMode exchanged = (CUstreamCaptureMode)mode;
  return cuThreadExchangeStreamCaptureMode(&exchanged);
}
