// The rest of the do-nothing driver: one device, one context, and work that is always finished.
// Waits, events and the current context write nothing that threads share.
#include <cuda.h>

#include <atomic>
#include <cstdio>

namespace {

constexpr uintptr_t the_context = 0x1000, the_pool = 0x2000;
std::atomic<uintptr_t> next_handle = 0x100000;

template <class T>
CUresult answer(T* output, T value) {
  *output = value;
  return CUDA_SUCCESS;
}

template <class T>
CUresult answer_handle(T** output, uintptr_t handle) {
  return answer(output, reinterpret_cast<T*>(handle));
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int) { return answer(device, 0); }
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice) { return answer(uuid, CUuuid{}); }

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "do-nothing driver");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return answer_handle(context, the_context);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned* flags, int* active) {
  *flags = 0;
  return answer(active, 1);
}

CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return answer_handle(context, the_context); }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext* context) { return answer_handle(context, the_context); }
CUresult cuCtxGetDevice(CUdevice* device) { return answer(device, 0); }
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuCtxRecordEvent(CUcontext, CUevent) { return CUDA_SUCCESS; }

CUresult cuEventCreate(CUevent* event, unsigned) { return answer_handle(event, next_handle += 64); }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent) { return CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return answer_handle(stream, next_handle += 64);
}

CUresult cuStreamGetCtx(CUstream, CUcontext* context) {
  return answer_handle(context, the_context);
}

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return answer(status, CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }
CUresult cuMemsetD8Async(CUdeviceptr, unsigned char, size_t, CUstream) { return CUDA_SUCCESS; }

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice) {
  return answer_handle(pool, the_pool);
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice) { return answer_handle(pool, the_pool); }
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) { return CUDA_SUCCESS; }
CUresult cuMemPoolTrimTo(CUmemoryPool, size_t) { return CUDA_SUCCESS; }

}  // extern "C"
