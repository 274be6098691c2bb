// Plain, pitched, managed and pinned memory.
#include "allocation.h"
#include "capture.h"
#include "pool.h"

namespace gpusim {
namespace {

constexpr size_t kPitchAlignment = 512;

CUdeviceptr as_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

CUresult allocate(Allocation::Kind kind, CUdeviceptr* address, size_t size, unsigned flags) {
  Context* context;
  TRY(current_context(context));
  REQUIRE(address && size > 0, INVALID_VALUE);
  TRY(check_unsafe_call());
  REQUIRE(size < kTooLarge, OUT_OF_MEMORY);

  std::unique_ptr<Charge> charge;
  if (kind == Allocation::kManaged) {
    REQUIRE(size <= memory_of(GPUSIM_PINNED_HOST).total + memory_of(context->device).total,
            OUT_OF_MEMORY);
    charge = Charge::take(context->device, device_rounding(size), Use::kManaged);
  } else if (kind == Allocation::kPinned) {
    charge = Charge::take(GPUSIM_PINNED_HOST, round_up(size, kPage));
  } else {
    charge = Charge::take(context->device, device_rounding(size));
  }
  REQUIRE(charge, OUT_OF_MEMORY);
  auto range = kind == Allocation::kDevice ? take_device_range(size) : take_host_range(size);
  REQUIRE(range, OUT_OF_MEMORY);

  const auto allocation = new_allocation(kind, std::move(range), size);
  allocation->charge = std::move(charge);
  if (kind == Allocation::kManaged)
    allocation->placement = std::make_unique<Placement>(allocation->data);
  allocation->context = context;
  allocation->device = context->device;
  allocation->flags = flags;
  publish(allocation);
  *address = allocation->base;
  return CUDA_SUCCESS;
}

CUresult allocate_plain(CUdeviceptr* address, size_t size) {
  return allocate(Allocation::kDevice, address, size, 0);
}

CUresult allocate_pitched(CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                          unsigned element) {
  Context* context;
  TRY(current_context(context));
  REQUIRE(address && pitch && width > 0 && height > 0, INVALID_VALUE);
  REQUIRE(element == 4 || element == 8 || element == 16, INVALID_VALUE);
  const size_t row = width < kTooLarge ? round_up(width, kPitchAlignment) : kTooLarge;
  TRY(allocate_plain(address, height < kTooLarge / row ? row * height : kTooLarge));
  *pitch = row;
  return CUDA_SUCCESS;
}

CUresult allocate_managed(CUdeviceptr* address, size_t size, unsigned flags) {
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, INVALID_VALUE);
  return allocate(Allocation::kManaged, address, size, flags);
}

CUresult allocate_host_with_flags(void** pointer, size_t size, unsigned flags) {
  Context* context;
  TRY(current_context(context));
  constexpr unsigned kKnown =
      CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  REQUIRE(pointer && (flags & ~kKnown) == 0, INVALID_VALUE);
  CUdeviceptr address = 0;
  if (size > 0) TRY(allocate(Allocation::kPinned, &address, size, flags));
  *pointer = reinterpret_cast<void*>(address);
  return CUDA_SUCCESS;
}

CUresult allocate_host(void** pointer, size_t size) {
  return allocate_host_with_flags(pointer, size, 0);
}

// It needs no current context: numba's close() frees with none. The allocation is withdrawn first,
// so that a second free during the wait is an error.
CUresult wait_and_free(Allocation& allocation) {
  TRY(check_unsafe_call());
  withdraw(allocation);
  if (allocation.pool) allocation.pool->take_back(allocation, nullptr);
  if (allocation.context != nullptr) wait_for(all_work(*allocation.context));
  allocation.release();
  return CUDA_SUCCESS;
}

CUresult free_device(CUdeviceptr address) {
  if (address == 0) return CUDA_SUCCESS;
  const auto allocation = allocation_at(address);
  REQUIRE(allocation && is_freeable(*allocation), INVALID_VALUE);
  return wait_and_free(*allocation);
}

CUresult free_host(void* pointer) {
  if (pointer == nullptr) return CUDA_SUCCESS;
  const auto allocation = allocation_at(as_address(pointer));
  REQUIRE(allocation && allocation->kind == Allocation::kPinned, INVALID_VALUE);
  return wait_and_free(*allocation);
}

CUresult register_host(void* pointer, size_t size, unsigned flags) {
  Context* context;
  TRY(current_context(context));
  const CUdeviceptr address = as_address(pointer);
  REQUIRE(pointer && size > 0 && size < kTooLarge && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY,
          INVALID_VALUE);
  REQUIRE(!is_device_address(address) && !is_pinned_address(address), INVALID_VALUE);
  REQUIRE(!overlaps_allocation(address, size), HOST_MEMORY_ALREADY_REGISTERED);
  TRY(check_unsafe_call());
  const auto allocation = std::make_shared<Allocation>();
  allocation->kind = Allocation::kRegistered;
  allocation->base = address;
  allocation->size = size;
  allocation->data = static_cast<char*>(pointer);
  allocation->context = context;
  allocation->device = context->device;
  allocation->flags = flags & (CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  publish(allocation);
  return CUDA_SUCCESS;
}

CUresult unregister_host(void* pointer) {
  REQUIRE(pointer, INVALID_VALUE);
  const auto allocation = allocation_at(as_address(pointer));
  REQUIRE(allocation && allocation->kind == Allocation::kRegistered, HOST_MEMORY_NOT_REGISTERED);
  return wait_and_free(*allocation);
}

// With unified addressing all pinned memory is mapped, whatever was asked for.
CUresult get_host_flags(unsigned* flags, void* pointer) {
  Context* context;
  TRY(current_context(context));
  const auto allocation = allocation_around(as_address(pointer));
  REQUIRE(flags && allocation && allocation->is_host(), INVALID_VALUE);
  *flags = allocation->flags | CU_MEMHOSTALLOC_DEVICEMAP;
  return CUDA_SUCCESS;
}

CUresult get_device_pointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  unsigned host_flags;
  TRY(get_host_flags(&host_flags, pointer));
  REQUIRE(address && flags == 0, INVALID_VALUE);
  *address = as_address(pointer);
  return CUDA_SUCCESS;
}

// The ABIs from before CUDA 3.2 have 32-bit pointers and sizes, and refuse a modern context.
template <class... Params>
CUresult too_old(Params...) {
  return CUDA_ERROR_INVALID_CONTEXT;
}

}  // namespace

EXPORT(cuMemAlloc_v2, 3020, allocate_plain, 2);
EXPORT(cuMemAllocPitch_v2, 3020, allocate_pitched, 5);
EXPORT(cuMemAllocManaged, 6000, allocate_managed, 3);
EXPORT(cuMemFree_v2, 3020, free_device, 1);
EXPORT(cuMemHostAlloc, 2020, allocate_host_with_flags, 3);
EXPORT(cuMemAllocHost_v2, 3020, allocate_host, 2);
EXPORT(cuMemFreeHost, 2000, free_host, 1);
EXPORT(cuMemHostRegister, 4000, register_host, 3);
EXPORT(cuMemHostRegister_v2, 6050, register_host, 3);
EXPORT(cuMemHostUnregister, 4000, unregister_host, 1);
EXPORT(cuMemHostGetFlags, 2030, get_host_flags, 2);
EXPORT(cuMemHostGetDevicePointer_v2, 3020, get_device_pointer, 3);

EXPORT(cuMemAlloc, 2000, (too_old<unsigned*, unsigned>), 2);
EXPORT(cuMemAllocPitch, 2000, (too_old<unsigned*, unsigned*, unsigned, unsigned, unsigned>), 5);
EXPORT(cuMemAllocHost, 2000, (too_old<void**, unsigned>), 2);
EXPORT(cuMemFree, 2000, too_old<unsigned>, 1);
EXPORT(cuMemGetInfo, 2000, (too_old<unsigned*, unsigned*>), 2);
EXPORT(cuMemGetAddressRange, 2000, (too_old<unsigned*, unsigned*, unsigned>), 3);

}  // namespace gpusim
