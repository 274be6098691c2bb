// HIP's questions about devices and pointers, and its exports of memory.
#include <climits>

#include "shim/core/translate.h"
#include "shim/hip/hip_runtime.h"

namespace vramshim::hip {
namespace {

static_assert(int{HIP_POINTER_ATTRIBUTE_BUFFER_ID} == attribute_buffer_id &&
              int{HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR} == attribute_range_start &&
              int{HIP_POINTER_ATTRIBUTE_RANGE_SIZE} == attribute_range_size);

// Where each ABI of the device's properties keeps its size.
constexpr size_t total_in_r0000 = 256;
constexpr size_t total_in_r0600 = 288;

Status get_properties(auto& real, void* properties, int device, size_t total_offset) {
  const Status status = real(properties, device);
  if (status == success) {
    auto* total = reinterpret_cast<size_t*>(static_cast<char*>(properties) + total_offset);
    *total = capped_total(runtime(), device, *total);
  }
  return status;
}

// The refusal must be the last error too, so the runtime is made to give it.
Status export_pointer(void* pointer, CallOn real) {
  return export_memory(runtime(), to_address(pointer), real,
                       [&] { return real(unknown_address()); });
}

Status get_range(void** base, size_t* size, void* pointer) {
  return query_range(runtime(), base, size, pointer, real_hipMemGetAddressRange);
}

Status get_all_attributes(void* attributes, void* pointer) {
  return real_hipPointerGetAttributes(attributes, as_vendor_should_see(runtime(), pointer));
}

Status get_attribute(void* output, int attribute, void* pointer) {
  return query_attributes<uint32_t>(runtime(), pointer, 1, &attribute, &output, [&](void* asked) {
    return real_hipPointerGetAttribute(output, attribute, asked);
  });
}

Status get_attributes(unsigned count, int* attributes, void** outputs, void* pointer) {
  return query_attributes<uint32_t>(
      runtime(), pointer, count, attributes, outputs, [&](void* asked) {
        return real_hipDrvPointerGetAttributes(count, attributes, outputs, asked);
      });
}

}  // namespace

Status hook_hipMemGetInfo(size_t* free, size_t* total) {
  const Status status = real_hipMemGetInfo(free, total);
  if (status == success) cap_memory_info(runtime(), free, total);
  return status;
}

Status hook_hipDeviceTotalMem(size_t* total, int device) {
  const Status status = real_hipDeviceTotalMem(total, device);
  if (status == success) *total = capped_total(runtime(), device, *total);
  return status;
}

Status hook_hipGetDeviceProperties(void* properties, int device) {
  return get_properties(real_hipGetDeviceProperties, properties, device, total_in_r0000);
}

Status hook_hipGetDevicePropertiesR0000(void* properties, int device) {
  return get_properties(real_hipGetDevicePropertiesR0000, properties, device, total_in_r0000);
}

Status hook_hipGetDevicePropertiesR0600(void* properties, int device) {
  return get_properties(real_hipGetDevicePropertiesR0600, properties, device, total_in_r0600);
}

Status hook_hipDeviceGetAttribute(int* value, int attribute, int device) {
  const Status status = real_hipDeviceGetAttribute(value, attribute, device);
  size_t total = 0;
  if (status == success && attribute == hipDeviceAttributeTotalGlobalMem &&
      real_hipDeviceTotalMem(&total, device) == success) {
    const size_t capped = capped_total(runtime(), device, total);
    if (capped < total) *value = static_cast<int>(std::min<size_t>(capped, INT_MAX));
  }
  return status;
}

Status hook_hipMemGetAddressRange(void** base, size_t* size, void* pointer) {
  return dispatch_query<real_hipMemGetAddressRange, get_range>(addresses, to_address(pointer), base,
                                                               size, pointer);
}

Status hook_hipMemPtrGetInfo(void* pointer, size_t* size) {
  const PointerQuery query(runtime(), to_address(pointer));
  const Status status = real_hipMemPtrGetInfo(from_address<void*>(query.address()), size);
  if (status == success) query.correct_size(size);
  return status;
}

Status hook_hipPointerGetAttributes(void* attributes, void* pointer) {
  return dispatch_query<real_hipPointerGetAttributes, get_all_attributes>(
      addresses, to_address(pointer), attributes, pointer);
}

Status hook_hipPointerGetAttribute(void* output, int attribute, void* pointer) {
  return dispatch_query<real_hipPointerGetAttribute, get_attribute>(addresses, to_address(pointer),
                                                                    output, attribute, pointer);
}

Status hook_hipDrvPointerGetAttributes(unsigned count, int* attributes, void** outputs,
                                       void* pointer) {
  return dispatch_query<real_hipDrvPointerGetAttributes, get_attributes>(
      addresses, to_address(pointer), count, attributes, outputs, pointer);
}

Status hook_hipPointerSetAttribute(const void* value, int attribute, void* pointer) {
  return set_pointer_attribute(runtime(), to_address(pointer), [&](Address asked) {
    return real_hipPointerSetAttribute(value, attribute, from_address<void*>(asked));
  });
}

Status hook_hipStreamAttachMemAsync(void* stream, void* pointer, size_t length, unsigned flags) {
  return real_hipStreamAttachMemAsync(stream, pointer, length_to_attach(runtime(), pointer, length),
                                      flags);
}

Status hook_hipHostGetDevicePointer(void** output, void* pointer, unsigned flags) {
  return real_hipHostGetDevicePointer(output, as_vendor_should_see(runtime(), pointer), flags);
}

Status hook_hipHostGetFlags(unsigned* flags, void* pointer) {
  return real_hipHostGetFlags(flags, as_vendor_should_see(runtime(), pointer));
}

Status hook_hipIpcGetMemHandle(void* handle, void* pointer) {
  return export_pointer(pointer, [&](Address asked) {
    return real_hipIpcGetMemHandle(handle, from_address<void*>(asked));
  });
}

Status hook_hipMemPoolExportPointer(void* output, void* pointer) {
  return runtime().spill.holds(to_address(pointer)) ? refuse_export_of_spilled([&] {
    return real_hipMemPoolExportPointer(output, nullptr);
  })
                                                    : real_hipMemPoolExportPointer(output, pointer);
}

Status hook_hipMemGetHandleForAddressRange(void* handle, void* pointer, size_t bytes, int type,
                                           unsigned long long flags) {
  return export_pointer(pointer, [&](Address asked) {
    return real_hipMemGetHandleForAddressRange(handle, from_address<void*>(asked), bytes, type,
                                               flags);
  });
}

}  // namespace vramshim::hip
