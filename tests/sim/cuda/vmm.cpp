// Virtual memory management: reservations, and the mappings in them.
#include "vmm.h"

#include <sys/mman.h>

namespace gpusim {
namespace {

// A reservation's bytes are mapped right after its addresses, which stay closed to the host.
auto& reservations = *new std::map<CUdeviceptr, size_t>;

struct Mapping {
  std::shared_ptr<Physical> physical;
  std::map<int, CUmemAccess_flags> access = {};
};

Mapping& mapping_of(const Allocation& allocation) {
  return *static_cast<Mapping*>(allocation.backing.get());
}

// With no physical memory given, makes the pages inaccessible again.
void map_pages(void* where, size_t size, const Physical* physical) {
  const void* result = physical != nullptr
                           ? mmap(where, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
                                  physical->file, physical->offset)
                           : mmap(where, size, PROT_NONE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  if (result == MAP_FAILED) fatal("cannot change the mapping of %zu bytes", size);
}

CUresult reserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr hint,
                 unsigned long long flags) {
  REQUIRE(address && size > 0 && size % kPage == 0 && hint % kPage == 0 && flags == 0,
          INVALID_VALUE);
  REQUIRE((alignment & (alignment - 1)) == 0, INVALID_VALUE);
  REQUIRE(size < kTooLarge && alignment < kTooLarge, OUT_OF_MEMORY);
  *address = reserve_addresses(2 * round_up(size, kGranularity), std::max(alignment, kGranularity));
  REQUIRE(*address, OUT_OF_MEMORY);
  reservations[*address] = size;
  return CUDA_SUCCESS;
}

CUresult free_reservation(CUdeviceptr address, size_t size) {
  REQUIRE(size > 0 && reservation_around(address) == std::pair(address, size), INVALID_VALUE);
  REQUIRE(!overlaps_allocation(address, size), INVALID_VALUE);
  reservations.erase(address);
  munmap(reinterpret_cast<void*>(address), 2 * round_up(size, kGranularity));
  return CUDA_SUCCESS;
}

CUresult map(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags) {
  const auto physical = find_physical(handle);
  const auto [start, length] = reservation_around(address);
  REQUIRE(physical && length > 0 && size > 0 && flags == 0, INVALID_VALUE);
  REQUIRE(offset == 0, NOT_SUPPORTED);
  REQUIRE(address % kGranularity == 0 && size % kGranularity == 0 && size <= physical->size,
          INVALID_VALUE);
  REQUIRE(size <= start + length - address && !overlaps_allocation(address, size), INVALID_VALUE);
  const auto allocation = std::make_shared<Allocation>();
  allocation->kind = Allocation::kMapped;
  allocation->base = address;
  allocation->size = size;
  allocation->data = reinterpret_cast<char*>(address + round_up(length, kGranularity));
  allocation->device = std::max(physical->device, 0);
  allocation->flags = physical->properties.requestedHandleTypes;
  allocation->accessible = false;
  allocation->backing = std::make_shared<Mapping>(Mapping{physical});
  map_pages(allocation->data, size, physical.get());
  publish(allocation);
  return CUDA_SUCCESS;
}

using Mappings = std::vector<std::shared_ptr<Allocation>>;

CUresult whole_mappings(CUdeviceptr address, size_t size, Mappings& found) {
  REQUIRE(size > 0, INVALID_VALUE);
  for (size_t done = 0; done < size; done += found.back()->size) {
    const auto next = allocation_at(address + done);
    REQUIRE(next && next->kind == Allocation::kMapped && next->size <= size - done, INVALID_VALUE);
    found.push_back(next);
  }
  return CUDA_SUCCESS;
}

// It does not wait for the device, since the real one does not always.
CUresult unmap(CUdeviceptr address, size_t size) {
  Mappings mappings;
  TRY(whole_mappings(address, size, mappings));
  for (const auto& allocation : mappings) {
    withdraw(*allocation);
    map_pages(allocation->data, allocation->size, nullptr);
    map_pages(reinterpret_cast<void*>(allocation->base), allocation->size, nullptr);
    allocation->release();
  }
  return CUDA_SUCCESS;
}

CUresult set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc* rules, size_t count) {
  Mappings mappings;
  TRY(whole_mappings(address, size, mappings));
  REQUIRE(rules && count > 0, INVALID_VALUE);
  for (const auto& allocation : mappings) {
    Mapping& mapping = mapping_of(*allocation);
    for (size_t i = 0; i < count; ++i) {
      int device;
      TRY(locate(rules[i].location, device));
      if (device == GPUSIM_PINNED_HOST) {
        REQUIRE(mapping.physical->device == device, NOT_SUPPORTED);
        map_pages(reinterpret_cast<void*>(allocation->base), allocation->size,
                  mapping.physical.get());
      }
      mapping.access[device] = rules[i].flags;
    }
    std::erase_if(mapping.access,
                  [](const auto& rule) { return rule.second == CU_MEM_ACCESS_FLAGS_PROT_NONE; });
    allocation->accessible = !mapping.access.empty();
  }
  return CUDA_SUCCESS;
}

CUresult get_access(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  const auto allocation = allocation_around(address);
  REQUIRE(flags && location && allocation && allocation->kind == Allocation::kMapped,
          INVALID_VALUE);
  int device;
  TRY(locate(*location, device));
  const auto& access = mapping_of(*allocation).access;
  *flags = access.contains(device) ? access.at(device) : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  return CUDA_SUCCESS;
}

CUresult retain(CUmemGenericAllocationHandle* handle, void* address) {
  const auto allocation = allocation_around(reinterpret_cast<CUdeviceptr>(address));
  REQUIRE(handle && allocation && allocation->kind == Allocation::kMapped, INVALID_VALUE);
  *handle = retain_physical(mapping_of(*allocation).physical);
  return CUDA_SUCCESS;
}

}  // namespace

std::pair<CUdeviceptr, size_t> reservation_around(CUdeviceptr address) {
  const auto next = reservations.upper_bound(address);
  if (next == reservations.begin() || address - std::prev(next)->first >= std::prev(next)->second)
    return {};
  return *std::prev(next);
}

EXPORT(cuMemAddressReserve, 10020, reserve, 5);
EXPORT(cuMemAddressFree, 10020, free_reservation, 2);
EXPORT(cuMemMap, 10020, map, 5);
EXPORT(cuMemUnmap, 10020, unmap, 2);
EXPORT(cuMemSetAccess, 10020, set_access, 4);
EXPORT(cuMemGetAccess, 10020, get_access, 3);
EXPORT(cuMemRetainAllocationHandle, 11000, retain, 2);

}  // namespace gpusim
