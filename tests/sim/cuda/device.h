// The devices, and the finite memory of each.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "../shared.h"
#include "api.h"

namespace gpusim {

struct Memory {
  size_t total = 0;
  SharedDevices* shared = nullptr;
  int physical = 0;
  size_t taken = 0;  // by this process
  gpusim_counters counters{};
  size_t resident = 0;
  size_t peak_resident = 0;

  void add_resident(size_t bytes) { peak_resident = std::max(peak_resident, resident += bytes); }
  size_t free() const { return total - (shared != nullptr ? shared->read(physical).taken : taken); }
};

struct Device {
  int physical;  // its index before CUDA_VISIBLE_DEVICES
  Memory memory;
};

std::vector<Device>& devices();
bool is_device(int device);
bool has_concurrent_managed_access();
Memory& memory_of(int device);  // or GPUSIM_PINNED_HOST

// No request is this large, and rounding a smaller one cannot overflow.
constexpr size_t kTooLarge = size_t{1} << 46;

constexpr size_t device_rounding(size_t size) {
  return round_up(size, size <= kMiB ? 512 : 2 * kMiB);
}

// Physical memory, held until the charge is destroyed.
class Charge {
 public:
  // Null if it does not fit, even after the stream-ordered pools have given up what is idle.
  static std::unique_ptr<Charge> take(int device, size_t bytes, Use kind = Use::kResident);

  Charge(Memory& memory, size_t bytes, Use kind);
  Charge(const Charge&) = delete;
  ~Charge();
  void shrink(size_t bytes);
  size_t bytes() const { return bytes_; }

 private:
  void give_back(size_t bytes, bool whole);

  Memory& memory_;
  size_t bytes_;
  Use kind_;
};

}  // namespace gpusim
