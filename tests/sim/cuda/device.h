// The devices, and the finite memory of each.
#pragma once

#include <memory>
#include <vector>

#include "../control.h"
#include "api.h"

namespace gpusim {

struct Memory {
  size_t total = 0;
  size_t taken = 0;
  gpusim_counters counters{};
};

struct Device {
  int physical;  // its index before CUDA_VISIBLE_DEVICES
  Memory memory;
};

std::vector<Device>& devices();
bool is_device(int device);
Memory& memory_of(int device);  // or GPUSIM_PINNED_HOST

// No request is this large, and rounding a smaller one cannot overflow.
constexpr size_t kTooLarge = size_t{1} << 46;

constexpr size_t device_rounding(size_t size) {
  return round_up(size, size <= kMiB ? 512 : 2 * kMiB);
}

// Physical memory, held until the charge is destroyed.
class Charge {
 public:
  enum Kind {
    kResident,
    kManaged,   // counted, but takes no room: it may be paged out to the host
    kOverhead,  // takes room, but is no allocation of the program's
  };

  // Null if it does not fit, even after the stream-ordered pools have given up what is idle.
  static std::unique_ptr<Charge> take(int device, size_t bytes, Kind kind = kResident);

  Charge(Memory& memory, size_t bytes, Kind kind);
  Charge(const Charge&) = delete;
  ~Charge();
  void shrink(size_t bytes);
  size_t bytes() const { return bytes_; }

 private:
  Memory& memory_;
  size_t bytes_;
  Kind kind_;
};

}  // namespace gpusim
