// Every address that the driver knows.
#pragma once

#include "address_space.h"
#include "context.h"
#include "placement.h"

namespace gpusim {

struct Pool;

// Queued work keeps the record, and so notices a free even when the address has a new owner.
struct Allocation {
  enum Kind { kDevice, kManaged, kPinned, kRegistered, kOrdered, kImported, kMapped };
  enum State {
    kQueued,  // its stream has not reached the allocation yet
    kLive,
    kFreed,
  };

  Kind kind = kDevice;
  State state = kLive;
  CUdeviceptr base = 0;
  size_t size = 0;  // as requested
  char* data = nullptr;
  uint64_t buffer_id = next_id();
  int device = 0;
  Context* context = nullptr;  // null if it outlives contexts
  unsigned flags = 0;
  bool sync_memops = false;
  bool accessible = true;  // a mapping is not, before cuMemSetAccess

  std::shared_ptr<Range> range;
  std::unique_ptr<Charge> charge;
  std::unique_ptr<Placement> placement;  // of kManaged
  std::shared_ptr<Pool> pool;
  std::shared_ptr<void> backing;  // the mapping behind kImported and kMapped

  bool is_host() const { return kind == kPinned || kind == kRegistered; }

  // The moment at which the device may no longer touch it.
  void release();
};

std::shared_ptr<Range> take_device_range(size_t size);
std::shared_ptr<Range> take_host_range(size_t size);
bool is_device_address(CUdeviceptr address);
bool is_pinned_address(CUdeviceptr address);

std::shared_ptr<Allocation> new_allocation(Allocation::Kind kind, std::shared_ptr<Range> range,
                                           size_t size);
void publish(const std::shared_ptr<Allocation>& allocation);
void withdraw(const Allocation& allocation);

bool overlaps_allocation(CUdeviceptr base, size_t size);
std::shared_ptr<Allocation> allocation_at(CUdeviceptr base);
std::shared_ptr<Allocation> allocation_around(CUdeviceptr address);

}  // namespace gpusim
