#include "placement.h"

#include <sys/mman.h>

#include <array>

#include "allocation.h"
#include "capture.h"

namespace gpusim {

Placement::~Placement() {
  for (const auto& [unit, processor] : processor_of_unit_) {
    if (processor != CU_DEVICE_CPU) memory_of(processor).resident -= kUnit;
  }
}

// The program touches pages without telling the driver, but the kernel knows.
bool Placement::is_populated(size_t offset, size_t bytes) const {
  std::array<unsigned char, kUnit / kPage> pages{};
  const size_t skip = offset % kPage;
  const size_t count = round_up(skip + bytes, kPage) / kPage;
  return mincore(data_ + offset - skip, skip + bytes, pages.data()) == 0 &&
         std::all_of(pages.begin(), pages.begin() + count, [](auto page) { return page & 1; });
}

void Placement::access(int device, size_t offset, size_t bytes) {
  const bool is_mapped = prefers_host || accessed_by.contains(device);
  for (size_t at = offset, end = offset + bytes; at < end; at = round_up(at + 1, kUnit)) {
    const auto placed = processor_of_unit_.find(at / kUnit);
    const bool is_on_host = placed != processor_of_unit_.end()
                                ? placed->second == CU_DEVICE_CPU
                                : is_populated(at, std::min(end, round_up(at + 1, kUnit)) - at);
    if (!is_on_host || !is_mapped) move(device, at, 1);
  }
}

void Placement::move(int processor, size_t offset, size_t bytes) {
  for (size_t unit = offset / kUnit; unit * kUnit < offset + bytes; ++unit) {
    int& place = processor_of_unit_.try_emplace(unit, CU_DEVICE_CPU).first->second;
    if (place != CU_DEVICE_CPU) memory_of(place).resident -= kUnit;
    place = processor;
    if (place != CU_DEVICE_CPU) memory_of(place).add_resident(kUnit);
  }
}

namespace {

CUresult find_managed(CUdeviceptr address, size_t bytes, int processor,
                      std::shared_ptr<Allocation>& found) {
  Context* context;
  TRY(current_context(context));
  found = allocation_around(address);
  REQUIRE(found && found->placement && bytes > 0 && bytes <= found->base + found->size - address,
          INVALID_VALUE);
  REQUIRE(processor == CU_DEVICE_CPU || (is_device(processor) && has_concurrent_managed_access()),
          INVALID_DEVICE);
  return CUDA_SUCCESS;
}

int processor_at(CUmemLocation location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

CUresult advise(CUdeviceptr address, size_t bytes, CUmem_advise advice, CUdevice processor) {
  std::shared_ptr<Allocation> found;
  TRY(find_managed(address, bytes, processor, found));
  TRY(check_unsafe_call());
  Placement& placement = *found->placement;
  if (advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION)
    placement.prefers_host = processor == CU_DEVICE_CPU;
  if (advice == CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION) placement.prefers_host = false;
  if (advice == CU_MEM_ADVISE_SET_ACCESSED_BY) placement.accessed_by.insert(processor);
  if (advice == CU_MEM_ADVISE_UNSET_ACCESSED_BY) placement.accessed_by.erase(processor);
  return CUDA_SUCCESS;
}

CUresult advise_at(CUdeviceptr address, size_t bytes, CUmem_advise advice, CUmemLocation location) {
  return advise(address, bytes, advice, processor_at(location));
}

// No advice holds a prefetch back.
CUresult prefetch(CUdeviceptr address, size_t bytes, CUdevice processor, CUstream handle) {
  std::shared_ptr<Allocation> found;
  TRY(find_managed(address, bytes, processor, found));
  std::shared_ptr<Stream> stream;
  TRY(find_stream(handle, stream));
  if (stream->capture) return forbid_capture_of(*stream);
  TRY(check_usable(*stream));
  enqueue(*stream, Start::kOnWorker, [=] {
    if (found->placement) found->placement->move(processor, address - found->base, bytes);
  });
  return CUDA_SUCCESS;
}

CUresult prefetch_to(CUdeviceptr address, size_t bytes, CUmemLocation location, unsigned flags,
                     CUstream handle) {
  REQUIRE(flags == 0, INVALID_VALUE);
  return prefetch(address, bytes, processor_at(location), handle);
}

}  // namespace

EXPORT(cuMemAdvise, 8000, advise, 4);
EXPORT(cuMemAdvise_v2, 12020, advise_at, 4);
EXPORT_TWINS(cuMemPrefetchAsync, _ptsz, 8000, prefetch, 4);
EXPORT_TWINS(cuMemPrefetchAsync_v2, _ptsz, 12020, prefetch_to, 5);

}  // namespace gpusim
