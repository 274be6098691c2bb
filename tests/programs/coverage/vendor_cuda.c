// vendor.h over the CUDA driver API.
#include <cuda.h>

#include "vendor.h"

int default_pool(void** pool, int device) {
  return cuDeviceGetDefaultMemPool((CUmemoryPool*)pool, device);
}

int pool_create(void** pool, int device) {
  CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
  return cuMemPoolCreate((CUmemoryPool*)pool, &properties);
}

int pool_make_current(void* pool, int device) { return cuDeviceSetMemPool(device, pool); }

int pool_keep_everything(void* pool) {
  cuuint64_t threshold = UINT64_MAX;
  return cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
}

int pool_trim(void* pool) { return cuMemPoolTrimTo(pool, 0); }
int pool_destroy(void* pool) { return cuMemPoolDestroy(pool); }

int pool_allocate(void** pointer, size_t bytes, void* pool) {
  if (pool) return cuMemAllocFromPoolAsync((CUdeviceptr*)pointer, bytes, pool, the_stream());
  return cuMemAllocAsync((CUdeviceptr*)pointer, bytes, the_stream());
}

int pool_free(void* pointer) { return cuMemFreeAsync((CUdeviceptr)pointer, the_stream()); }

typedef CUmemGenericAllocationHandle handle_t;

int vmm_create(void** handle, size_t bytes, int device) {
  CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
  if (device == ON_HOST) {
    properties.location = (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
  }
  return cuMemCreate((handle_t*)handle, bytes, &properties, 0);
}

int vmm_reserve(void** base, size_t bytes) {
  return cuMemAddressReserve((CUdeviceptr*)base, bytes, 0, 0, 0);
}

int vmm_map(void* base, size_t bytes, void* handle) {
  return cuMemMap((CUdeviceptr)base, bytes, 0, (handle_t)handle, 0);
}

int vmm_unmap(void* base, size_t bytes) { return cuMemUnmap((CUdeviceptr)base, bytes); }

int vmm_retain(void** handle, void* mapped) {
  return cuMemRetainAllocationHandle((handle_t*)handle, mapped);
}

int vmm_release(void* handle) { return cuMemRelease((handle_t)handle); }

int vmm_export(int* file, void* handle) {
  return cuMemExportToShareableHandle(file, (handle_t)handle,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
}

int vmm_import(void** handle, int file) {
  return cuMemImportFromShareableHandle((handle_t*)handle, (void*)(intptr_t)file,
                                        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
}

void launch_captured(void) {
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  CHECK(cuStreamEndCapture(the_stream(), &graph));
  CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  CHECK(cuGraphLaunch(executable, the_stream()));
  CHECK(cuStreamSynchronize(the_stream()));
}

struct pointer_facts look_up(void* pointer) {
  struct pointer_facts facts = {0};
  facts.code = cuMemGetAddressRange((CUdeviceptr*)&facts.base, &facts.size, (CUdeviceptr)pointer);
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* outputs[] = {&facts.buffer_id, &facts.device};
  if (!facts.code) CHECK(cuPointerGetAttributes(2, attributes, outputs, (CUdeviceptr)pointer));
  return facts;
}

// An output starts as UNTOUCHED, which also shows how many of its bytes are written.
#define UNTOUCHED 0x5555555555555555ULL

static long long relative(uint64_t address, const char* pointer) {
  return (long long)(address == 0 || address == UNTOUCHED ? address
                                                          : address - (uintptr_t)pointer + 1);
}

static long long comparable(int attribute, uint64_t value, const char* pointer) {
  CUcontext current = NULL;
  CHECK(cuCtxGetCurrent(&current));
  if (value == 0 || value == UNTOUCHED) return (long long)value;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return value == (uintptr_t)current ? 1 : 2;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return value >> 32 != UNTOUCHED >> 32;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return relative(value, pointer);
    default:
      return (long long)value;
  }
}

void describe(const char* label, char* pointer) {
  const CUdeviceptr address = (CUdeviceptr)pointer;
  for (CUpointer_attribute i = 1; i <= CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE; i++) {
    if (i == CU_POINTER_ATTRIBUTE_P2P_TOKENS) continue;
    uint64_t alone = UNTOUCHED, in_list = UNTOUCHED;
    void* output = &in_list;
    say(cuPointerGetAttribute(&alone, i, address), "%s.attribute%d.code", label, i);
    say(comparable(i, alone, pointer), "%s.attribute%d", label, i);
    say(cuPointerGetAttributes(1, &i, &output, address), "%s.listed%d.code", label, i);
    say(comparable(i, in_list, pointer), "%s.listed%d", label, i);
  }
  CUdeviceptr base = UNTOUCHED, mapped = UNTOUCHED;
  size_t size = UNTOUCHED;
  unsigned flags = 0x55;
  say(cuMemGetAddressRange(&base, NULL, address), "%s.base.code", label);
  say(relative(base, pointer), "%s.base", label);
  say(cuMemGetAddressRange(NULL, &size, address), "%s.size.code", label);
  say((long long)size, "%s.size", label);
  say(cuMemHostGetDevicePointer(&mapped, pointer, 0), "%s.mapped.code", label);
  say(relative(mapped, pointer), "%s.mapped", label);
  say(cuMemHostGetFlags(&flags, pointer), "%s.flags.code", label);
  say(flags, "%s.flags", label);
}

void note_sizes(int device) {
  size_t bytes = 0;
  CHECK(cuDeviceTotalMem(&bytes, device));
  note(bytes, "%d.total", device);
}
