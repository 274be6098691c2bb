// Addresses, and the bytes behind them. Only bytes that were touched take host memory.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <set>

#include "api.h"

namespace gpusim {

class AddressSpace;

// Given back to its space when destroyed.
struct Range {
  AddressSpace* space = nullptr;
  CUdeviceptr address = 0;
  size_t size = 0;
  char* data = nullptr;  // where the simulator reads and writes it
  int file = -1;         // where another mapping, or process, finds the same bytes
  off_t offset = 0;
  bool touched = false;

  ~Range();
};

// Best fit, with neighbours merged, so an address comes back soon after it is freed.
class AddressSpace {
 public:
  enum Kind {
    kDevice,  // the host faults on these addresses, as it does on a GPU's
    kHost,
  };

  explicit AddressSpace(Kind kind) : kind_(kind) {}

  std::shared_ptr<Range> take(size_t size);  // null when the host has no more addresses
  void give_back(const Range& range);
  bool contains(CUdeviceptr address) const;

 private:
  struct Segment {
    size_t size;
    char* data;
    int file;
  };

  bool grow(size_t size);
  void add_gap(CUdeviceptr address, size_t size);
  void remove_gap(CUdeviceptr address, size_t size);

  Kind kind_;
  std::map<CUdeviceptr, Segment> segments_;
  std::map<CUdeviceptr, size_t> gaps_;
  std::set<std::pair<size_t, CUdeviceptr>> gaps_by_size_;
};

// Inaccessible addresses wherever the kernel has room, so that sanitizers keep theirs. 0 on
// failure.
CUdeviceptr reserve_addresses(size_t size, size_t alignment);

}  // namespace gpusim
