#include "heaps.h"

#include <sched.h>
#include <unistd.h>
#include "extensions.h"

#include <cstdlib>
#include <vector>

#include "../shared.h"
#include "arena.h"
#include "entry.h"
#include "lock.h"
#include "locked.h"

namespace sim {
namespace {

// On an APU the kernel goes on into system memory once the device's own part is full.
size_t most_held(int device) {
  static const char* const borrowed = std::getenv("GPUSIM_APU");
  const bool borrows = borrowed != nullptr && device != kHost;
  return memory_size(device) + (borrows ? std::strtoull(borrowed, nullptr, 10) : 0);
}

struct Heap {
  // Spare addresses keep fragmentation from refusing what the device has room for.
  explicit Heap(int device) : arena(memory_size(device) * (device == kHost ? 2 : 4) + (1 << 30)) {}

  Arena arena;
  gpusim_counters counters{};
};

struct Heaps {
  Heaps() {
    for (int device = kHost; device < device_count(); ++device) all.emplace_back(device);
  }
  std::vector<Heap> all;
};

std::atomic<int> accesses{0};

Heap& heap(int device) { return forever<Heaps>().all[device - kHost]; }

gpusim::SharedDevices* shared(int device) {
  return device == kHost ? nullptr : gpusim::SharedDevices::instance();
}

// The runtime's kernel arguments would only blur the pinned counters.
bool counted(Pool pool) { return pool.kind != Pool::kKernarg; }

// ROCr takes a device's memory in blocks of 2 MiB, and cuts smaller allocations from them in pages.
// No two of more than 1 MiB fit in one block. That small ones may use the rest of such a block, and
// that a partly used block is held whole, is not simulated.
size_t taken_for(size_t size, Pool pool) {
  constexpr size_t kBlock = 2 << 20;
  if (pool.device == kHost || size <= kBlock / 2) return round_to_pages(size);
  return (size + kBlock - 1) / kBlock * kBlock;
}

const Allocations::value_type* allocation_at(const void* pointer) {
  char* address = static_cast<char*>(const_cast<void*>(pointer));
  auto found = allocations().upper_bound(address);
  if (found == allocations().begin()) return nullptr;
  --found;
  return address < found->first + round_to_pages(found->second.size) ? &*found : nullptr;
}

bool may_access(const char* start, size_t size) {
  if (const auto* found = allocation_at(start)) {
    return start + size <= found->first + round_to_pages(found->second.size);
  }
  for (const Heap& heap : forever<Heaps>().all) {
    if (heap.arena.contains(start)) return false;
  }
  return true;
}

hsa_status_t allocate(Pool pool, size_t size, void** out) {
  if (size == 0 || out == nullptr || !exists(pool.device)) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  if (size > memory_size(pool.device)) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  const size_t rounded = round_to_pages(size);
  const Hold hold(Lock::kMemory);
  Arena& arena = heap(pool.device).arena;
  char* start = arena.take(rounded);
  if (start == nullptr) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  if (counted(pool) && !charge(pool.device, taken_for(size, pool))) {
    arena.give_back(start, rounded);
    return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  }
  allocations().emplace(start, Allocation{size, pool});
  *out = start;
  return HSA_STATUS_SUCCESS;
}

Allocations::iterator free_allocation(Allocations::iterator found) {
  const Allocation& allocation = found->second;
  heap(allocation.pool.device).arena.give_back(found->first, round_to_pages(allocation.size));
  if (counted(allocation.pool)) {
    refund(allocation.pool.device, taken_for(allocation.size, allocation.pool));
  }
  if (allocation.file >= 0) close(allocation.file);
  return allocations().erase(found);
}

hsa_status_t free_pointer(void* pointer) {
  if (pointer == nullptr) return HSA_STATUS_SUCCESS;
  const Hold hold(Lock::kMemory);
  const auto found = allocations().find(static_cast<char*>(pointer));
  if (found == allocations().end() || found->second.imported) {
    return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  }
  free_allocation(found);
  return HSA_STATUS_SUCCESS;
}

}  // namespace

Allocations& allocations() { return forever<Allocations>(); }

void free_device_allocations() {
  const Hold hold(Lock::kMemory);
  for (auto next = allocations().begin(); next != allocations().end();) {
    const bool stays = next->second.pool.device == kHost || next->second.imported;
    next = stays ? std::next(next) : free_allocation(next);
  }
}

size_t free_bytes(int device) {
  const Hold hold(Lock::kMemory);
  if (auto* all = shared(device)) return most_held(device) - all->read(device).taken;
  return most_held(device) - heap(device).counters.bytes;
}

bool charge(int device, size_t size) {
  gpusim_counters& counters = heap(device).counters;
  if (size > most_held(device) - counters.bytes) return false;
  auto* all = shared(device);
  if (all && !all->take(device, size, gpusim::Use::kResident, most_held(device))) return false;
  ++counters.allocations;
  counters.bytes += size;
  counters.peak_bytes = std::max(counters.peak_bytes, counters.bytes);
  return true;
}

void refund(int device, size_t size) {
  if (auto* all = shared(device)) all->give_back(device, size, gpusim::Use::kResident, true);
  ++heap(device).counters.frees;
  heap(device).counters.bytes -= size;
}

char* resolve(const void* start, size_t size) {
  const Hold hold(Lock::kMemory);
  char* real = behind_alias(static_cast<char*>(const_cast<void*>(start)));
  if (real == nullptr || !may_access(real, size)) {
    die("memory access fault: %zu bytes at %p are not allocated", size, start);
  }
  return real;
}

Access::Access() {
  const Hold hold(Lock::kMemory);
  ++accesses;
}

Access::~Access() { --accesses; }

void wait_for_accesses() {
  while (accesses > 0) sched_yield();
}

}  // namespace sim

using namespace sim;

// Without XNACK no page ever moves.
void gpusim_read_resident(int device, uint64_t* bytes, uint64_t* peak_bytes) {
  gpusim_counters counters{};
  gpusim_read_counters(device, &counters);
  *bytes = counters.bytes;
  *peak_bytes = counters.peak_bytes;
}

void gpusim_read_counters(int device, gpusim_counters* out) {
  if (!exists(device)) die("there is no device %d", device);
  const Hold hold(Lock::kMemory);
  *out = heap(device).counters;
}

void gpusim_read_shared(int physical_device, gpusim_counters* out) {
  const Hold hold(Lock::kMemory);
  *out = gpusim::shared_counters(physical_device);
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t,
                                          void** out) {
  SIM_ENTER();
  return allocate(Pool::of(pool.handle), size, out);
}

// In ROCr a region is a pool under an older name, and the two frees are one.
hsa_status_t hsa_memory_allocate(hsa_region_t region, size_t size, void** out) {
  SIM_ENTER();
  return allocate(Pool::of(region.handle), size, out);
}

hsa_status_t hsa_amd_memory_pool_free(void* pointer) {
  SIM_ENTER();
  return free_pointer(pointer);
}

hsa_status_t hsa_memory_free(void* pointer) {
  SIM_ENTER();
  return free_pointer(pointer);
}

hsa_status_t hsa_amd_pointer_info(const void* pointer, hsa_amd_pointer_info_t* out,
                                  void* (*)(size_t), uint32_t* agent_count, hsa_agent_t**) {
  SIM_ENTER();
  if (agent_count != nullptr) die("listing the agents that can reach a pointer is not simulated");
  hsa_amd_pointer_info_t info{};
  info.size = std::min<uint32_t>(out->size, sizeof info);
  char* address = static_cast<char*>(const_cast<void*>(pointer));
  const auto describe = [&](hsa_amd_pointer_type_t type, char* start, size_t size, Pool pool) {
    info.type = type;
    info.agentBaseAddress = start;
    info.hostBaseAddress = pool.device == kHost ? start : nullptr;
    info.sizeInBytes = size;
    info.agentOwner = agent_of(pool.device);
    info.global_flags = pool.global_flags();
  };
  const Hold hold(Lock::kMemory);
  if (const auto* found = allocation_at(pointer)) {
    describe(found->second.imported ? HSA_EXT_POINTER_TYPE_IPC : HSA_EXT_POINTER_TYPE_HSA,
             found->first, found->second.size, found->second.pool);
  } else if (const LockedRange range = locked_range_at(address); range.size != 0) {
    describe(HSA_EXT_POINTER_TYPE_LOCKED, range.host, range.size, {kHost, Pool::kCoarse});
    info.agentBaseAddress = range.alias;
  }
  std::memcpy(out, &info, info.size);
  return HSA_STATUS_SUCCESS;
}
