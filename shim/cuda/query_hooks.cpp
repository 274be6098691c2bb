// CUDA's questions about devices and pointers, and its exports of memory.
#include "shim/core/translate.h"
#include "shim/cuda/cuda_driver.h"

namespace vramshim::cuda {
namespace {

static_assert(int{CU_POINTER_ATTRIBUTE_BUFFER_ID} == attribute_buffer_id &&
              int{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR} == attribute_range_start &&
              int{CU_POINTER_ATTRIBUTE_RANGE_SIZE} == attribute_range_size);

Status export_pointer(CUdeviceptr pointer, CallOn real) {
  return export_memory(driver(), pointer, real, [] { return not_supported; });
}

Status get_range(CUdeviceptr* base, size_t* size, CUdeviceptr pointer) {
  return query_range(driver(), base, size, pointer, real_cuMemGetAddressRange_v2);
}

Status get_attribute(void* output, CUpointer_attribute attribute, CUdeviceptr pointer) {
  return query_attributes<uint64_t>(
      driver(), pointer, 1, &attribute, &output,
      [&](CUdeviceptr asked) { return real_cuPointerGetAttribute(output, attribute, asked); });
}

Status get_attributes(unsigned count, CUpointer_attribute* attributes, void** outputs,
                      CUdeviceptr pointer) {
  return query_attributes<uint64_t>(
      driver(), pointer, count, attributes, outputs, [&](CUdeviceptr asked) {
        const Status status = real_cuPointerGetAttributes(count, attributes, outputs, asked);
        // The driver may echo a pointer that it does not know.
        for (unsigned i = 0; status == success && asked != pointer && i < count; ++i) {
          auto* echo = static_cast<CUdeviceptr*>(outputs[i]);
          const bool is_pointer = attributes[i] == CU_POINTER_ATTRIBUTE_HOST_POINTER ||
                                  attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
          if (is_pointer && echo != nullptr && *echo == asked) *echo = pointer;
        }
        return status;
      });
}

}  // namespace

Status hook_cuMemGetInfo_v2(size_t* free, size_t* total) {
  const Status status = real_cuMemGetInfo_v2(free, total);
  if (status == success) cap_memory_info(driver(), free, total);
  return status;
}

Status hook_cuDeviceTotalMem_v2(size_t* total, CUdevice device) {
  const Status status = real_cuDeviceTotalMem_v2(total, device);
  if (status == success && total != nullptr) *total = capped_total(driver(), device, *total);
  return status;
}

Status hook_cuMemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr pointer) {
  return dispatch_query<real_cuMemGetAddressRange_v2, get_range>(addresses, to_address(pointer),
                                                                 base, size, pointer);
}

Status hook_cuPointerGetAttribute(void* output, CUpointer_attribute attribute,
                                  CUdeviceptr pointer) {
  return dispatch_query<real_cuPointerGetAttribute, get_attribute>(addresses, to_address(pointer),
                                                                   output, attribute, pointer);
}

Status hook_cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** outputs,
                                   CUdeviceptr pointer) {
  return dispatch_query<real_cuPointerGetAttributes, get_attributes>(
      addresses, to_address(pointer), count, attributes, outputs, pointer);
}

Status hook_cuPointerSetAttribute(const void* value, CUpointer_attribute attribute,
                                  CUdeviceptr pointer) {
  return set_pointer_attribute(driver(), pointer, [&](Address asked) {
    return real_cuPointerSetAttribute(value, attribute, asked);
  });
}

Status hook_cuStreamAttachMemAsync(CUstream stream, CUdeviceptr pointer, size_t length,
                                   unsigned flags) {
  return real_cuStreamAttachMemAsync(stream, pointer, length_to_attach(driver(), pointer, length),
                                     flags);
}

Status hook_cuStreamAttachMemAsync_ptsz(CUstream stream, CUdeviceptr pointer, size_t length,
                                        unsigned flags) {
  return real_cuStreamAttachMemAsync_ptsz(stream, pointer,
                                          length_to_attach(driver(), pointer, length), flags);
}

Status hook_cuMemHostGetDevicePointer_v2(CUdeviceptr* output, void* pointer, unsigned flags) {
  return real_cuMemHostGetDevicePointer_v2(output, as_vendor_should_see(driver(), pointer), flags);
}

Status hook_cuMemHostGetFlags(unsigned* flags, void* pointer) {
  return real_cuMemHostGetFlags(flags, as_vendor_should_see(driver(), pointer));
}

Status hook_cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr pointer) {
  return export_pointer(pointer,
                        [&](Address asked) { return real_cuIpcGetMemHandle(handle, asked); });
}

Status hook_cuMemGetHandleForAddressRange(void* handle, CUdeviceptr pointer, size_t bytes, int type,
                                          unsigned long long flags) {
  return export_pointer(pointer, [&](Address asked) {
    return real_cuMemGetHandleForAddressRange(handle, asked, bytes, type, flags);
  });
}

}  // namespace vramshim::cuda
