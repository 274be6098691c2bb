// Every function of the HIP runtime that we hook or call. Types that changed between ROCm 5 and 7
// are left opaque, so that one build serves them all.
#pragma once

#include <hip/hip_runtime_api.h>

#include "shim/core/hook.h"

// HOOK: we translate it. RETRY: made again after the cache is released, if it runs out of memory.
// DIRECT: the hook guards itself. CALL: only called.
// clang-format off
#define VRAMSHIM_HIP_FUNCTIONS(HOOK, RETRY, DIRECT, CALL) \
  DIRECT(hipGetProcAddress, const char*, void**, int, uint64_t, void*) \
  DIRECT(hipGetProcAddress_spt, const char*, void**, int, uint64_t, void*) \
  DIRECT(hipGetDriverEntryPoint, const char*, void**, unsigned long long, void*) \
  DIRECT(hipGetDriverEntryPoint_spt, const char*, void**, unsigned long long, void*) \
  DIRECT(hipMalloc, void**, size_t) \
  HOOK(hipExtMallocWithFlags, void**, size_t, unsigned) \
  HOOK(hipMallocPitch, void**, size_t*, size_t, size_t) \
  HOOK(hipMemAllocPitch, void**, size_t*, size_t, size_t, unsigned) \
  HOOK(hipMalloc3D, hipPitchedPtr*, hipExtent) \
  HOOK(hipMallocManaged, void**, size_t, unsigned) \
  DIRECT(hipFree, void*) \
  HOOK(hipHostMalloc, void**, size_t, unsigned) \
  HOOK(hipHostAlloc, void**, size_t, unsigned) \
  HOOK(hipExtHostAlloc, void**, size_t, unsigned) \
  HOOK(hipMallocHost, void**, size_t) \
  HOOK(hipMemAllocHost, void**, size_t) \
  HOOK(hipHostFree, void*) \
  HOOK(hipFreeHost, void*) \
  HOOK(hipHostRegister, void*, size_t, unsigned) \
  HOOK(hipHostUnregister, void*) \
  HOOK(hipMallocArray, void**, const hipChannelFormatDesc*, size_t, size_t, unsigned) \
  HOOK(hipMalloc3DArray, void**, const hipChannelFormatDesc*, hipExtent, unsigned) \
  HOOK(hipMallocMipmappedArray, void**, const hipChannelFormatDesc*, hipExtent, unsigned, unsigned) \
  HOOK(hipArrayCreate, void**, const HIP_ARRAY_DESCRIPTOR*) \
  HOOK(hipArray3DCreate, void**, const HIP_ARRAY3D_DESCRIPTOR*) \
  HOOK(hipMipmappedArrayCreate, void**, const HIP_ARRAY3D_DESCRIPTOR*, unsigned) \
  HOOK(hipFreeArray, void*) \
  HOOK(hipArrayDestroy, void*) \
  HOOK(hipFreeMipmappedArray, void*) \
  HOOK(hipMipmappedArrayDestroy, void*) \
  HOOK(hipMemCreate, uint64_t*, size_t, const void*, unsigned long long) \
  HOOK(hipMemRetainAllocationHandle, uint64_t*, void*) \
  HOOK(hipMemRelease, uint64_t) \
  HOOK(hipMemMap, void*, size_t, size_t, uint64_t, unsigned long long) \
  HOOK(hipMemUnmap, void*, size_t) \
  DIRECT(hipMallocAsync, void**, size_t, void*) \
  HOOK(hipMallocFromPoolAsync, void**, size_t, void*, void*) \
  DIRECT(hipFreeAsync, void*, void*) \
  HOOK(hipMemPoolCreate, void**, const hipMemPoolProps*) \
  HOOK(hipMemPoolDestroy, void*) \
  HOOK(hipMemPoolGetAttribute, void*, hipMemPoolAttr, void*) \
  HOOK(hipMemPoolSetAttribute, void*, hipMemPoolAttr, void*) \
  HOOK(hipMemPoolTrimTo, void*, size_t) \
  HOOK(hipMemPoolSetAccess, void*, const void*, size_t) \
  HOOK(hipDeviceSetMemPool, int, void*) \
  HOOK(hipMemSetMemPool, void*, int, void*) \
  HOOK(hipMemGetInfo, size_t*, size_t*) \
  HOOK(hipDeviceTotalMem, size_t*, int) \
  HOOK(hipGetDeviceProperties, void*, int) \
  HOOK(hipGetDevicePropertiesR0000, void*, int) \
  HOOK(hipGetDevicePropertiesR0600, void*, int) \
  HOOK(hipDeviceGetAttribute, int*, int, int) \
  DIRECT(hipMemGetAddressRange, void**, size_t*, void*) \
  HOOK(hipMemPtrGetInfo, void*, size_t*) \
  DIRECT(hipPointerGetAttributes, void*, void*) \
  DIRECT(hipPointerGetAttribute, void*, int, void*) \
  DIRECT(hipDrvPointerGetAttributes, unsigned, int*, void**, void*) \
  HOOK(hipPointerSetAttribute, const void*, int, void*) \
  HOOK(hipHostGetDevicePointer, void**, void*, unsigned) \
  HOOK(hipHostGetFlags, unsigned*, void*) \
  HOOK(hipIpcGetMemHandle, void*, void*) \
  HOOK(hipMemGetHandleForAddressRange, void*, void*, size_t, int, unsigned long long) \
  HOOK(hipMemPoolExportPointer, void*, void*) \
  HOOK(hipStreamBeginCapture, void*, int) \
  HOOK(hipStreamBeginCapture_spt, void*, int) \
  HOOK(hipStreamBeginCaptureToGraph, void*, void*, const void*, const void*, size_t, int) \
  HOOK(hipStreamEndCapture, void*, void*) \
  HOOK(hipStreamEndCapture_spt, void*, void*) \
  HOOK(hipStreamCreate, void**) \
  HOOK(hipExtStreamCreateWithCUMask, void**, uint32_t, const uint32_t*) \
  HOOK(hipStreamCreateWithFlags, void**, unsigned) \
  HOOK(hipStreamCreateWithPriority, void**, unsigned, int) \
  HOOK(hipExecutionCtxStreamCreate, void**, void*, unsigned, int) \
  HOOK(hipStreamAttachMemAsync, void*, void*, size_t, unsigned) \
  HOOK(hipStreamDestroy, void*) \
  HOOK(hipDeviceReset) \
  HOOK(hipGraphInstantiate, void**, void*, void*, char*, size_t) \
  HOOK(hipGraphInstantiateWithFlags, void**, void*, unsigned long long) \
  HOOK(hipGraphInstantiateWithParams, void**, void*, void*) \
  HOOK(hipGraphExecUpdate, void*, void*, void*, void*) \
  HOOK(hipGraphExecDestroy, void*) \
  HOOK(hipGraphLaunch, void*, void*) \
  HOOK(hipGraphLaunch_spt, void*, void*) \
  RETRY(hipModuleLoad, void*, const char*) \
  RETRY(hipModuleLoadData, void*, const void*) \
  RETRY(hipModuleLoadDataEx, void*, const void*, unsigned, void*, void**) \
  RETRY(hipModuleLoadFatBinary, void*, const void*) \
  RETRY(hipLibraryLoadData, void*, const void*, void*, void**, unsigned, void*, void**, unsigned) \
  RETRY(hipLibraryLoadFromFile, void*, const char*, void*, void**, unsigned, void*, void**, unsigned) \
  RETRY(hipLibraryGetKernel, void*, void*, const char*) \
  RETRY(hipGraphUpload, void*, void*) \
  CALL(hipGetDevice, int*) \
  CALL(hipGetDeviceCount, int*) \
  CALL(hipSetDevice, int) \
  CALL(hipGetStreamDeviceId, void*) \
  CALL(hipGetLastError) \
  CALL(hipPeekAtLastError) \
  CALL(hipRuntimeGetVersion, int*) \
  CALL(hipDeviceSynchronize) \
  CALL(hipDeviceGetName, char*, int, int) \
  CALL(hipDeviceGetPCIBusId, char*, int, int) \
  CALL(hipDeviceGetUuid, hipUUID*, int) \
  CALL(hipEventCreateWithFlags, void**, unsigned) \
  CALL(hipEventRecord, void*, void*) \
  CALL(hipEventDestroy, void*) \
  CALL(hipEventQuery, void*) \
  CALL(hipStreamIsCapturing, void*, hipStreamCaptureStatus*) \
  CALL(hipStreamQuery, void*) \
  CALL(hipStreamSynchronize, void*) \
  CALL(hipThreadExchangeStreamCaptureMode, hipStreamCaptureMode*) \
  CALL(hipMemcpyAsync, void*, const void*, size_t, hipMemcpyKind, void*) \
  CALL(hipMemsetAsync, void*, int, size_t, void*) \
  CALL(hipDeviceGetDefaultMemPool, void**, int) \
  CALL(hipDeviceGetMemPool, void**, int) \
  CALL(hipGraphGetNodes, void*, void**, size_t*) \
  CALL(hipGraphGetEdges, void*, void**, void**, size_t*) \
  CALL(hipGraphNodeGetType, void*, int*) \
  CALL(hipGraphChildGraphNodeGetGraph, void*, void**) \
  CALL(hipGraphMemAllocNodeGetParams, void*, void*) \
  CALL(hipGraphMemFreeNodeGetParams, void*, void*) \
  CALL(hipDeviceGetGraphMemAttribute, int, int, void*) \
  CALL(hipDeviceGraphMemTrim, int)
// clang-format on

namespace vramshim::hip {

// Python wheels ship the runtime under other names.
inline constexpr std::array<const char*, 3> sonames{"libamdhip64.so.7", "libamdhip64.so.6",
                                                    "libamdhip64.so.5"};
void find_all();
inline constinit HookedLibrary library{{sonames, "hipInit"}, find_all};

VRAMSHIM_HIP_FUNCTIONS(VRAMSHIM_DECLARE_REAL, VRAMSHIM_DECLARE_REAL, VRAMSHIM_DECLARE_REAL,
                       VRAMSHIM_DECLARE_REAL)
VRAMSHIM_HIP_FUNCTIONS(VRAMSHIM_DECLARE_HOOK, VRAMSHIM_SKIP, VRAMSHIM_DECLARE_HOOK, VRAMSHIM_SKIP)

}  // namespace vramshim::hip
