// What the driver says about an address.
#include <cstring>

#include "allocation.h"
#include "pool.h"
#include "vmm.h"

namespace gpusim {
namespace {

template <class T>
CUresult answer(void* out, T value) {
  std::memcpy(out, &value, sizeof(T));
  return CUDA_SUCCESS;
}

// For an unknown address, `known` is null and the answers are the empty ones.
CUresult describe(void* out, CUpointer_attribute attribute, CUdeviceptr address,
                  const Allocation* known) {
  static const Allocation& nothing = *new Allocation{};
  const Allocation& found = known != nullptr ? *known : nothing;
  const bool managed = found.kind == Allocation::kManaged;
  const bool mapped = found.kind == Allocation::kMapped;
  const auto [start, size] =
      mapped ? reservation_around(address) : std::pair(found.base, found.size);
  REQUIRE(out, INVALID_VALUE);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return answer<void*>(out, found.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (known == nullptr) return answer(out, 0U);
      return answer<unsigned>(out, found.is_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return answer<CUdeviceptr>(out, known != nullptr ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return answer<CUdeviceptr>(out, found.is_host() || managed ? address : 0);
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return answer<unsigned>(out, found.sync_memops);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return answer<unsigned long long>(out, known != nullptr ? found.buffer_id : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return answer<unsigned>(out, managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return answer<int>(out, known != nullptr ? found.device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return answer<unsigned>(out, known != nullptr && found.kind == Allocation::kDevice);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return answer(out, start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return answer(out, size);
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return answer<unsigned>(out, known != nullptr);
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
      return answer(out, mapped ? found.flags : 0U);
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
      return answer(out, 0U);
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return answer<unsigned>(out, known != nullptr && found.accessible
                                       ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE
                                       : 0);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      return answer<void*>(out, found.pool ? found.pool->handle : nullptr);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult get_pointer_attribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto found = allocation_around(address);
  REQUIRE(found, INVALID_VALUE);
  if (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER) {
    REQUIRE(found->is_host() || found->kind == Allocation::kManaged, INVALID_VALUE);
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
    Context* context;
    TRY(current_context(context));
  }
  return describe(out, attribute, address, found.get());
}

CUresult get_attributes(unsigned count, CUpointer_attribute* attributes, void** out,
                        CUdeviceptr address) {
  REQUIRE(count > 0 && attributes && out, INVALID_VALUE);
  const auto found = allocation_around(address);
  for (unsigned i = 0; i < count; ++i) TRY(describe(out[i], attributes[i], address, found.get()));
  return CUDA_SUCCESS;
}

CUresult set_attribute(const void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  const auto found = allocation_around(address);
  REQUIRE(value && found && attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, INVALID_VALUE);
  REQUIRE(found->kind != Allocation::kMapped, NOT_SUPPORTED);
  found->sync_memops = *static_cast<const unsigned*>(value) != 0;
  return CUDA_SUCCESS;
}

CUresult get_range(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  Context* context;
  TRY(current_context(context));
  const auto found = allocation_around(address);
  REQUIRE(found, NOT_FOUND);
  put(base, found->base);
  put(size, found->size);
  return CUDA_SUCCESS;
}

// Only its checks: every stream here can reach all managed memory.
CUresult attach_memory(CUstream /*stream*/, CUdeviceptr address, size_t length,
                       unsigned /*flags*/) {
  const auto found = allocation_around(address);
  REQUIRE(found && found->kind == Allocation::kManaged && found->base == address, INVALID_VALUE);
  REQUIRE(length == 0 || length == found->size, INVALID_VALUE);
  return CUDA_SUCCESS;
}

}  // namespace

EXPORT_TWINS(cuStreamAttachMemAsync, _ptsz, 6000, attach_memory, 4);
EXPORT(cuPointerGetAttribute, 4000, get_pointer_attribute, 3);
EXPORT(cuPointerGetAttributes, 7000, get_attributes, 4);
EXPORT(cuPointerSetAttribute, 6000, set_attribute, 3);
EXPORT(cuMemGetAddressRange_v2, 3020, get_range, 3);

}  // namespace gpusim
