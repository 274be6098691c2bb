#include "allocation.h"

#include "graph.h"
#include "pool.h"
#include "vmm.h"

namespace gpusim {
namespace {

auto& allocations = *new std::map<CUdeviceptr, std::shared_ptr<Allocation>>;

// Large blocks have a space of their own, which keeps them aligned to 2 MiB.
auto& small_space = *new AddressSpace(AddressSpace::kDevice);
auto& large_space = *new AddressSpace(AddressSpace::kDevice);
auto& host_space = *new AddressSpace(AddressSpace::kHost);

}  // namespace

void Allocation::release() {
  state = kFreed;
  range.reset();
  charge.reset();
  placement.reset();
  pool.reset();
  backing.reset();
}

std::shared_ptr<Range> take_device_range(size_t size) {
  return (size <= kMiB ? small_space : large_space).take(device_rounding(size));
}

std::shared_ptr<Range> take_host_range(size_t size) {
  return host_space.take(round_up(size, kPage));
}

bool is_device_address(CUdeviceptr address) {
  return small_space.contains(address) || large_space.contains(address) ||
         is_graph_address(address) || reservation_around(address).second != 0;
}

bool is_pinned_address(CUdeviceptr address) { return host_space.contains(address); }

std::shared_ptr<Allocation> new_allocation(Allocation::Kind kind, std::shared_ptr<Range> range,
                                           size_t size) {
  auto allocation = std::make_shared<Allocation>();
  allocation->kind = kind;
  allocation->base = range->address;
  allocation->size = size;
  allocation->data = range->data;
  allocation->range = std::move(range);
  return allocation;
}

void publish(const std::shared_ptr<Allocation>& allocation) {
  if (overlaps_allocation(allocation->base, allocation->size)) {
    fatal("overlap: %zu new bytes at %#llx lie in a live allocation", allocation->size,
          allocation->base);
  }
  allocations[allocation->base] = allocation;
}

void withdraw(const Allocation& allocation) { allocations.erase(allocation.base); }

bool overlaps_allocation(CUdeviceptr base, size_t size) {
  const auto next = allocations.lower_bound(base + size);
  return next != allocations.begin() &&
         std::prev(next)->first + std::prev(next)->second->size > base;
}

std::shared_ptr<Allocation> allocation_at(CUdeviceptr base) {
  const auto found = allocations.find(base);
  return found == allocations.end() ? nullptr : found->second;
}

std::shared_ptr<Allocation> allocation_around(CUdeviceptr address) {
  const auto next = allocations.upper_bound(address);
  if (next == allocations.begin()) return nullptr;
  const auto& allocation = std::prev(next)->second;
  return address - allocation->base < allocation->size ? allocation : nullptr;
}

void destroy_allocations(const Context& context) {
  std::erase_if(allocations, [&](const auto& entry) {
    if (entry.second->context == &context) entry.second->release();
    return entry.second->context == &context;
  });
}

}  // namespace gpusim
