// As much of the CUDA runtime as RMM and CUB call, over the do-nothing driver. Host code only.
#include <cuda.h>
#include <cuda_runtime_api.h>

namespace {

// The two interfaces share the numbers of every code that this driver returns.
cudaError_t translate(CUresult result) { return static_cast<cudaError_t>(result); }

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = cuMemAlloc(&address, bytes);
  *pointer = reinterpret_cast<void*>(address);
  return translate(result);
}

cudaError_t cudaFree(void* pointer) {
  return translate(cuMemFree(reinterpret_cast<CUdeviceptr>(pointer)));
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return translate(cuMemGetInfo(free, total));
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return translate(cuEventCreate(event, flags));
}

cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventQuery(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t) { return "error"; }
const char* cudaGetErrorString(cudaError_t) { return "the do-nothing driver refused"; }
