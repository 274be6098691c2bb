// Calls that change how much memory the driver takes for itself.
#include "shim/core/allocate.h"
#include "shim/core/overhead.h"
#include "shim/cuda/cuda_driver.h"

namespace vramshim::cuda {
namespace {

Status load(auto& real, auto... args) {
  const Status status = with_room_made(driver(), [&] { return real(args...); });
  if (status == success) note_code_loaded(driver());
  return status;
}

Status unload(auto& real, auto code) {
  const Status status = real(code);
  note_code_unloaded();
  return status;
}

}  // namespace

// The limits size each context's stacks and heap.
Status hook_cuCtxSetLimit(int limit, size_t value) {
  return load(real_cuCtxSetLimit, limit, value);
}

Status hook_cuModuleLoad(CUmodule* module, const char* path) {
  return load(real_cuModuleLoad, module, path);
}

Status hook_cuModuleLoadData(CUmodule* module, const void* image) {
  return load(real_cuModuleLoadData, module, image);
}

Status hook_cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, void* options,
                               void** values) {
  return load(real_cuModuleLoadDataEx, module, image, count, options, values);
}

Status hook_cuModuleLoadFatBinary(CUmodule* module, const void* image) {
  return load(real_cuModuleLoadFatBinary, module, image);
}

Status hook_cuLibraryLoadData(void* loaded, const void* image, void* jit_options, void** jit_values,
                              unsigned jit_count, void* options, void** values, unsigned count) {
  return load(real_cuLibraryLoadData, loaded, image, jit_options, jit_values, jit_count, options,
              values, count);
}

Status hook_cuLibraryLoadFromFile(void* loaded, const char* path, void* jit_options,
                                  void** jit_values, unsigned jit_count, void* options,
                                  void** values, unsigned count) {
  return load(real_cuLibraryLoadFromFile, loaded, path, jit_options, jit_values, jit_count, options,
              values, count);
}

Status hook_cuModuleUnload(CUmodule module) { return unload(real_cuModuleUnload, module); }

Status hook_cuLibraryUnload(void* loaded) { return unload(real_cuLibraryUnload, loaded); }

}  // namespace vramshim::cuda
