// The shim swaps the answers of cuGetProcAddress by address, so each must equal an export.
#include "device.h"

namespace {

// The first ABI, which every driver since 11.3 exports.
using GetProcAddress = CUresult (*)(const char*, void**, int, cuuint64_t);

constexpr const char* kNames[] = {"cuGetProcAddress",
                                  "cuMemAlloc",
                                  "cuMemAllocPitch",
                                  "cuMemAllocManaged",
                                  "cuMemFree",
                                  "cuMemAllocAsync",
                                  "cuMemAllocFromPoolAsync",
                                  "cuMemFreeAsync",
                                  "cuMemHostAlloc",
                                  "cuMemAllocHost",
                                  "cuMemFreeHost",
                                  "cuMemCreate",
                                  "cuMemRelease",
                                  "cuMemGetInfo",
                                  "cuDeviceTotalMem",
                                  "cuMemGetAddressRange",
                                  "cuPointerGetAttribute",
                                  "cuPointerGetAttributes",
                                  "cuIpcGetMemHandle",
                                  "cuStreamBeginCapture",
                                  "cuStreamEndCapture",
                                  "cuStreamDestroy",
                                  "cuCtxCreate",
                                  "cuCtxDestroy",
                                  "cuDevicePrimaryCtxReset",
                                  "cuDevicePrimaryCtxRelease"};

bool is_export(const std::string& name, const void* address) {
  for (const char* abi : {"", "_v2", "_v3", "_v4"}) {
    for (const char* stream : {"", "_ptsz", "_ptds"}) {
      if (driver_export(name + abi + stream) == address) return true;
    }
  }
  return false;
}

void survey(const std::string& when) {
  const auto get = reinterpret_cast<GetProcAddress>(driver_export("cuGetProcAddress"));
  MUST(get == nullptr);
  int answers = 0;
  std::string strangers;
  for (const char* name : kNames) {
    for (const int version : {11080, 12000, 12050, 13000}) {
      for (const int flags :
           {CU_GET_PROC_ADDRESS_LEGACY_STREAM, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM}) {
        void* address = nullptr;
        if (get(name, &address, version, flags) != CUDA_SUCCESS || address == nullptr) continue;
        ++answers;
        if (is_export(name, address)) continue;
        strangers += std::string(name) + "@" + std::to_string(version) + " ";
      }
    }
  }
  fact("answers " + when, answers);
  fact("not exports " + when, strangers.empty() ? "none" : strangers);
}

}  // namespace

CASE(addresses) {
  survey("before cuInit");
  MUST(cuInit(0));
  survey("after cuInit");
  use_device();
  survey("with a context");
}
