#include "device.h"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

namespace {

CUcontext context;

// Under the preload these names are the shim's hooks.
constexpr Allocator plain{
    [](CUdeviceptr* address, size_t bytes, CUstream) -> int { return cuMemAlloc(address, bytes); },
    [](CUdeviceptr address, size_t, CUstream) -> int { return cuMemFree(address); }};

constexpr Allocator ordered{[](CUdeviceptr* address, size_t bytes, CUstream stream) -> int {
                              return cuMemAllocAsync(address, bytes, stream);
                            },
                            [](CUdeviceptr address, size_t, CUstream stream) -> int {
                              return cuMemFreeAsync(address, stream);
                            }};

void keep_pool_memory(CUdevice device) {
  CUmemoryPool pool = nullptr;
  cuuint64_t threshold = UINT64_MAX;
  check(cuDeviceGetDefaultMemPool(&pool, device), "cuDeviceGetDefaultMemPool");
  check(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold),
        "cuMemPoolSetAttribute");
}

}  // namespace

void fail(const std::string& reason) {
  std::fprintf(stderr, "bench: %s\n", reason.c_str());
  std::fflush(nullptr);
  std::_Exit(1);
}

void fail_call(const char* call, int code) {
  if (code == CUDA_ERROR_OUT_OF_MEMORY) fail("out of memory");
  fail(std::string(call) + " gave error " + std::to_string(code));
}

void open_allocator(const std::string& name) {
  CUdevice device = 0;
  check(cuInit(0), "cuInit");
  check(cuDeviceGet(&device, 0), "cuDeviceGet");
  check(cuDevicePrimaryCtxRetain(&context, device), "cuDevicePrimaryCtxRetain");
  make_context_current();
  if (name == "plain") {
    allocator = plain;
  } else if (name == "ordered") {
    keep_pool_memory(device);
    allocator = ordered;
  } else {
    void* peer = dlopen(name.c_str(), RTLD_NOW);
    void* open = peer == nullptr ? nullptr : dlsym(peer, "open_peer");
    if (open == nullptr) fail(dlerror());
    reinterpret_cast<decltype(&open_peer)>(open)(&allocator);
  }
}

void make_context_current() { check(cuCtxSetCurrent(context), "cuCtxSetCurrent"); }

CUstream new_stream() {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  return stream;
}
