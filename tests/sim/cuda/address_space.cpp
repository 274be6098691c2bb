#include "address_space.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace gpusim {
namespace {

constexpr size_t kSegmentSize = 8192 * kMiB;
constexpr size_t kHugePage = 2 * kMiB;

}  // namespace

CUdeviceptr reserve_addresses(size_t size, size_t alignment) {
  void* start = mmap(nullptr, size + alignment, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return 0;
  const auto first = reinterpret_cast<CUdeviceptr>(start);
  const CUdeviceptr aligned = round_up(first, alignment);
  if (aligned != first) munmap(start, aligned - first);
  munmap(reinterpret_cast<void*>(aligned + size), first + alignment - aligned);
  return aligned;
}

Range::~Range() {
  if (space != nullptr) space->give_back(*this);
}

// A device segment's bytes lie right after its addresses, and a host segment ends in a guard. So
// the gaps of two segments never touch.
bool AddressSpace::grow(size_t size) {
  size = round_up(size, kSegmentSize);
  const size_t span = kind_ == kDevice ? 2 * size : size + kHugePage;
  const CUdeviceptr address = reserve_addresses(span, kHugePage);
  if (address == 0) return false;
  char* data = reinterpret_cast<char*>(kind_ == kDevice ? address + size : address);
  int file = -1;
  if (kind_ == kDevice) {
    file = memfd_create("gpusim", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, static_cast<off_t>(size)) != 0)
      fatal("cannot create device memory");
  }
  const int sharing = kind_ == kDevice ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
  if (mmap(data, size, PROT_READ | PROT_WRITE, sharing | MAP_FIXED | MAP_NORESERVE, file, 0) ==
      MAP_FAILED) {
    fatal("cannot map %zu bytes of address space", size);
  }
  madvise(data, size, MADV_DONTDUMP);
  segments_[address] = {size, data, file};
  add_gap(address, size);
  return true;
}

std::shared_ptr<Range> AddressSpace::take(size_t size) {
  auto gap = gaps_by_size_.lower_bound({size, 0});
  if (gap == gaps_by_size_.end()) return grow(size) ? take(size) : nullptr;
  const auto [gap_size, address] = *gap;
  remove_gap(address, gap_size);
  if (gap_size > size) add_gap(address + size, gap_size - size);

  const auto& [start, segment] = *std::prev(segments_.upper_bound(address));
  auto range = std::make_shared<Range>();
  range->space = this;
  range->address = address;
  range->size = size;
  range->offset = static_cast<off_t>(address - start);
  range->data = segment.data + range->offset;
  range->file = segment.file;
  range->touched = kind_ == kHost;  // the program writes those without telling us
  return range;
}

void AddressSpace::give_back(const Range& range) {
  if (range.touched && range.size > kMiB) {
    const size_t skip = round_up(range.address, kHugePage) - range.address;
    const size_t whole = (range.size - std::min(skip, range.size)) / kHugePage * kHugePage;
    madvise(range.data + skip, whole, kind_ == kDevice ? MADV_REMOVE : MADV_DONTNEED);
  }
  CUdeviceptr start = range.address, end = start + range.size;
  if (const auto next = gaps_.find(end); next != gaps_.end()) {
    end += next->second;
    remove_gap(next->first, next->second);
  }
  if (auto before = gaps_.lower_bound(start); before != gaps_.begin()) {
    --before;
    if (before->first + before->second == start) {
      start = before->first;
      remove_gap(start, before->second);
    }
  }
  add_gap(start, end - start);
}

bool AddressSpace::contains(CUdeviceptr address) const {
  const auto next = segments_.upper_bound(address);
  return next != segments_.begin() &&
         address - std::prev(next)->first < std::prev(next)->second.size;
}

void AddressSpace::add_gap(CUdeviceptr address, size_t size) {
  gaps_[address] = size;
  gaps_by_size_.emplace(size, address);
}

void AddressSpace::remove_gap(CUdeviceptr address, size_t size) {
  gaps_.erase(address);
  gaps_by_size_.erase({size, address});
}

}  // namespace gpusim
