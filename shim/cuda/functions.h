// Every function of the CUDA driver that we hook or call, by its exact export name.
#pragma once

#include <cuda.h>

#include "shim/core/hook.h"

#define VRAMSHIM_PREFETCH_BATCH \
  CUdeviceptr*, size_t*, size_t, void*, size_t*, size_t, unsigned long long, CUstream

// HOOK: we translate it. RETRY: made again after the cache is released, if it runs out of memory.
// DIRECT: the hook guards itself. CALL: only called.
// clang-format off
#define VRAMSHIM_CUDA_FUNCTIONS(HOOK, RETRY, DIRECT, CALL) \
  DIRECT(cuGetProcAddress, const char*, void**, int, cuuint64_t) \
  DIRECT(cuGetProcAddress_v2, const char*, void**, int, cuuint64_t, void*) \
  DIRECT(cuMemAlloc_v2, CUdeviceptr*, size_t) \
  HOOK(cuMemAllocPitch_v2, CUdeviceptr*, size_t*, size_t, size_t, unsigned) \
  HOOK(cuMemAllocManaged, CUdeviceptr*, size_t, unsigned) \
  DIRECT(cuMemFree_v2, CUdeviceptr) \
  HOOK(cuMemAllocHost_v2, void**, size_t) \
  HOOK(cuMemHostAlloc, void**, size_t, unsigned) \
  HOOK(cuMemFreeHost, void*) \
  HOOK(cuMemHostRegister, void*, size_t, unsigned) \
  HOOK(cuMemHostRegister_v2, void*, size_t, unsigned) \
  HOOK(cuMemHostUnregister, void*) \
  HOOK(cuArrayCreate_v2, CUarray*, const CUDA_ARRAY_DESCRIPTOR*) \
  HOOK(cuArray3DCreate_v2, CUarray*, const CUDA_ARRAY3D_DESCRIPTOR*) \
  HOOK(cuArrayDestroy, CUarray) \
  HOOK(cuMipmappedArrayCreate, CUmipmappedArray*, const CUDA_ARRAY3D_DESCRIPTOR*, unsigned) \
  HOOK(cuMipmappedArrayDestroy, CUmipmappedArray) \
  HOOK(cuMemCreate, uint64_t*, size_t, const CUmemAllocationProp*, unsigned long long) \
  HOOK(cuMemRetainAllocationHandle, uint64_t*, void*) \
  HOOK(cuMemRelease, uint64_t) \
  HOOK(cuMemMap, CUdeviceptr, size_t, size_t, uint64_t, unsigned long long) \
  HOOK(cuMemUnmap, CUdeviceptr, size_t) \
  DIRECT(cuMemAllocAsync, CUdeviceptr*, size_t, CUstream) \
  DIRECT(cuMemAllocAsync_ptsz, CUdeviceptr*, size_t, CUstream) \
  HOOK(cuMemAllocFromPoolAsync, CUdeviceptr*, size_t, CUmemoryPool, CUstream) \
  HOOK(cuMemAllocFromPoolAsync_ptsz, CUdeviceptr*, size_t, CUmemoryPool, CUstream) \
  DIRECT(cuMemFreeAsync, CUdeviceptr, CUstream) \
  DIRECT(cuMemFreeAsync_ptsz, CUdeviceptr, CUstream) \
  HOOK(cuMemPoolCreate, CUmemoryPool*, const CUmemPoolProps*) \
  HOOK(cuMemPoolDestroy, CUmemoryPool) \
  HOOK(cuMemPoolGetAttribute, void*, CUmemPool_attribute, void*) \
  HOOK(cuMemPoolSetAttribute, void*, CUmemPool_attribute, void*) \
  HOOK(cuMemPoolTrimTo, void*, size_t) \
  HOOK(cuMemGetDefaultMemPool, CUmemoryPool*, CUmemLocation*, int) \
  HOOK(cuMemGetMemPool, CUmemoryPool*, CUmemLocation*, int) \
  HOOK(cuMemPoolSetAccess, CUmemoryPool, const void*, size_t) \
  HOOK(cuDeviceSetMemPool, CUdevice, CUmemoryPool) \
  HOOK(cuMemSetMemPool, void*, int, CUmemoryPool) \
  HOOK(cuMemGetInfo_v2, size_t*, size_t*) \
  HOOK(cuDeviceTotalMem_v2, size_t*, CUdevice) \
  DIRECT(cuMemGetAddressRange_v2, CUdeviceptr*, size_t*, CUdeviceptr) \
  DIRECT(cuPointerGetAttribute, void*, CUpointer_attribute, CUdeviceptr) \
  DIRECT(cuPointerGetAttributes, unsigned, CUpointer_attribute*, void**, CUdeviceptr) \
  HOOK(cuPointerSetAttribute, const void*, CUpointer_attribute, CUdeviceptr) \
  HOOK(cuMemHostGetDevicePointer_v2, CUdeviceptr*, void*, unsigned) \
  HOOK(cuMemHostGetFlags, unsigned*, void*) \
  HOOK(cuIpcGetMemHandle, CUipcMemHandle*, CUdeviceptr) \
  HOOK(cuMemGetHandleForAddressRange, void*, CUdeviceptr, size_t, int, unsigned long long) \
  HOOK(cuMemPoolExportPointer, void*, CUdeviceptr) \
  HOOK(cuMemAdvise, CUdeviceptr, size_t, CUmem_advise, CUdevice) \
  HOOK(cuMemAdvise_v2, CUdeviceptr, size_t, CUmem_advise, CUmemLocation) \
  HOOK(cuMemPrefetchAsync, CUdeviceptr, size_t, CUdevice, CUstream) \
  HOOK(cuMemPrefetchAsync_ptsz, CUdeviceptr, size_t, CUdevice, CUstream) \
  HOOK(cuMemPrefetchAsync_v2, CUdeviceptr, size_t, CUmemLocation, unsigned, CUstream) \
  HOOK(cuMemPrefetchAsync_v2_ptsz, CUdeviceptr, size_t, CUmemLocation, unsigned, CUstream) \
  HOOK(cuMemPrefetchBatchAsync, VRAMSHIM_PREFETCH_BATCH) \
  HOOK(cuMemPrefetchBatchAsync_ptsz, VRAMSHIM_PREFETCH_BATCH) \
  HOOK(cuMemDiscardAndPrefetchBatchAsync, VRAMSHIM_PREFETCH_BATCH) \
  HOOK(cuMemDiscardAndPrefetchBatchAsync_ptsz, VRAMSHIM_PREFETCH_BATCH) \
  HOOK(cuStreamBeginCapture, CUstream) \
  HOOK(cuStreamBeginCapture_ptsz, CUstream) \
  HOOK(cuStreamBeginCapture_v2, CUstream, int) \
  HOOK(cuStreamBeginCapture_v2_ptsz, CUstream, int) \
  HOOK(cuStreamBeginCaptureToGraph, CUstream, CUgraph, const void*, const void*, size_t, int) \
  HOOK(cuStreamBeginCaptureToGraph_ptsz, CUstream, CUgraph, const void*, const void*, size_t, int) \
  HOOK(cuStreamBeginRecaptureToGraph, CUstream, int, CUgraph, void*, void*) \
  HOOK(cuStreamBeginRecaptureToGraph_ptsz, CUstream, int, CUgraph, void*, void*) \
  HOOK(cuStreamBeginCaptureToCig, CUstream, void*) \
  HOOK(cuStreamBeginCaptureToCig_ptsz, CUstream, void*) \
  HOOK(cuStreamEndCaptureToCig, CUstream) \
  HOOK(cuStreamEndCaptureToCig_ptsz, CUstream) \
  HOOK(cuStreamEndCapture, CUstream, CUgraph*) \
  HOOK(cuStreamEndCapture_ptsz, CUstream, CUgraph*) \
  HOOK(cuStreamAttachMemAsync, CUstream, CUdeviceptr, size_t, unsigned) \
  HOOK(cuStreamAttachMemAsync_ptsz, CUstream, CUdeviceptr, size_t, unsigned) \
  HOOK(cuStreamCreate, void**, unsigned) \
  HOOK(cuStreamCreateWithPriority, void**, unsigned, int) \
  HOOK(cuGreenCtxStreamCreate, void**, void*, unsigned, int) \
  HOOK(cuStreamDestroy, CUstream) \
  HOOK(cuStreamDestroy_v2, CUstream) \
  HOOK(cuGreenCtxCreate, void*, void*, CUdevice, unsigned) \
  HOOK(cuGreenCtxDestroy, void*) \
  HOOK(cuCtxDestroy, CUcontext) \
  HOOK(cuCtxDestroy_v2, CUcontext) \
  HOOK(cuCtxEnablePeerAccess, CUcontext, unsigned) \
  HOOK(cuCtxDetach, CUcontext) \
  HOOK(cuDevicePrimaryCtxRelease, CUdevice) \
  HOOK(cuDevicePrimaryCtxRelease_v2, CUdevice) \
  HOOK(cuDevicePrimaryCtxReset, CUdevice) \
  HOOK(cuDevicePrimaryCtxReset_v2, CUdevice) \
  HOOK(cuGraphInstantiate, void**, CUgraph, void*, char*, size_t) \
  HOOK(cuGraphInstantiate_v2, void**, CUgraph, void*, char*, size_t) \
  HOOK(cuGraphInstantiateWithFlags, void**, CUgraph, unsigned long long) \
  HOOK(cuGraphInstantiateWithParams, void**, CUgraph, void*) \
  HOOK(cuGraphInstantiateWithParams_ptsz, void**, CUgraph, void*) \
  HOOK(cuGraphExecUpdate, void*, CUgraph, void*, void*) \
  HOOK(cuGraphExecUpdate_v2, void*, CUgraph, void*) \
  HOOK(cuGraphExecDestroy, void*) \
  HOOK(cuGraphUpload, void*, CUstream) \
  HOOK(cuGraphUpload_ptsz, void*, CUstream) \
  HOOK(cuGraphLaunch, void*, CUstream) \
  HOOK(cuGraphLaunch_ptsz, void*, CUstream) \
  HOOK(cuDevicePrimaryCtxRetain, CUcontext*, CUdevice) \
  HOOK(cuCtxCreate_v2, CUcontext*, unsigned, CUdevice) \
  HOOK(cuCtxCreate_v3, CUcontext*, void*, int, unsigned, CUdevice) \
  HOOK(cuCtxCreate_v4, CUcontext*, void*, unsigned, CUdevice) \
  HOOK(cuCtxSetLimit, int, size_t) \
  HOOK(cuModuleLoad, CUmodule*, const char*) \
  HOOK(cuModuleLoadData, CUmodule*, const void*) \
  HOOK(cuModuleLoadDataEx, CUmodule*, const void*, unsigned, void*, void**) \
  HOOK(cuModuleLoadFatBinary, CUmodule*, const void*) \
  HOOK(cuLibraryLoadData, void*, const void*, void*, void**, unsigned, void*, void**, unsigned) \
  HOOK(cuLibraryLoadFromFile, void*, const char*, void*, void**, unsigned, void*, void**, unsigned) \
  HOOK(cuModuleUnload, CUmodule) \
  HOOK(cuLibraryUnload, void*) \
  RETRY(cuModuleGetFunction, CUfunction*, CUmodule, const char*) \
  RETRY(cuLibraryGetModule, CUmodule*, void*) \
  RETRY(cuKernelGetFunction, CUfunction*, void*) \
  RETRY(cuFuncLoad, CUfunction) \
  RETRY(cuModuleGetGlobal_v2, CUdeviceptr*, size_t*, CUmodule, const char*) \
  RETRY(cuLibraryGetGlobal, CUdeviceptr*, size_t*, void*, const char*) \
  CALL(cuCtxFromGreenCtx, CUcontext*, void*) \
  CALL(cuCtxGetCurrent, CUcontext*) \
  CALL(cuCtxGetDevice, CUdevice*) \
  CALL(cuCtxPushCurrent_v2, CUcontext) \
  CALL(cuCtxPopCurrent_v2, CUcontext*) \
  CALL(cuCtxSynchronize) \
  CALL(cuCtxRecordEvent, CUcontext, void*) \
  CALL(cuDevicePrimaryCtxGetState, CUdevice, unsigned*, int*) \
  CALL(cuDriverGetVersion, int*) \
  CALL(cuDeviceGetAttribute, int*, CUdevice_attribute, CUdevice) \
  CALL(cuDeviceGetCount, int*) \
  CALL(cuDeviceGetName, char*, int, CUdevice) \
  CALL(cuDeviceGetUuid_v2, CUuuid*, CUdevice) \
  CALL(cuEventCreate, void**, unsigned) \
  CALL(cuEventRecord, void*, void*) \
  CALL(cuEventQuery, void*) \
  CALL(cuStreamGetCtx, void*, CUcontext*) \
  CALL(cuStreamIsCapturing, void*, CUstreamCaptureStatus*) \
  CALL(cuStreamQuery, void*) \
  CALL(cuStreamSynchronize, void*) \
  CALL(cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode*) \
  CALL(cuMemcpyAsync, CUdeviceptr, CUdeviceptr, size_t, void*) \
  CALL(cuMemsetD8Async, CUdeviceptr, unsigned char, size_t, void*) \
  CALL(cuDeviceGetDefaultMemPool, void**, CUdevice) \
  CALL(cuDeviceGetMemPool, void**, CUdevice) \
  CALL(cuGraphGetNodes, void*, void**, size_t*) \
  CALL(cuGraphGetEdges, void*, void**, void**, size_t*) \
  CALL(cuGraphNodeGetType, void*, int*) \
  CALL(cuGraphChildGraphNodeGetGraph, void*, void**) \
  CALL(cuGraphMemAllocNodeGetParams, void*, void*) \
  CALL(cuGraphMemFreeNodeGetParams, void*, void*) \
  CALL(cuDeviceGetGraphMemAttribute, CUdevice, CUgraphMem_attribute, void*) \
  CALL(cuDeviceGraphMemTrim, CUdevice)
// clang-format on

namespace vramshim::cuda {

// By soname alone: other libraries define stand-ins with the driver's names.
inline constexpr std::array<const char*, 1> sonames{"libcuda.so.1"};
void find_all();
inline constinit HookedLibrary library{{sonames}, find_all};

VRAMSHIM_CUDA_FUNCTIONS(VRAMSHIM_DECLARE_REAL, VRAMSHIM_DECLARE_REAL, VRAMSHIM_DECLARE_REAL,
                        VRAMSHIM_DECLARE_REAL)
VRAMSHIM_CUDA_FUNCTIONS(VRAMSHIM_DECLARE_HOOK, VRAMSHIM_SKIP, VRAMSHIM_DECLARE_HOOK, VRAMSHIM_SKIP)

}  // namespace vramshim::cuda
