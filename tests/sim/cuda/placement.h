// Where the pages of one managed allocation are, by the rules that cuda.h gives for cuMemAdvise and
// cuMemPrefetchAsync.
#pragma once

#include <map>
#include <set>

#include "api.h"

namespace gpusim {

class Placement {
 public:
  explicit Placement(char* data) : data_(data) {}
  Placement(const Placement&) = delete;
  ~Placement();

  // Advice holds for the whole allocation.
  bool prefers_host = false;
  std::set<int> accessed_by;

  // A page on the host stays there if it is advised to, or is mapped for the device already. Any
  // other goes to the device, and so does one that nobody has touched.
  void access(int device, size_t offset, size_t bytes);
  // To a device, or to CU_DEVICE_CPU.
  void move(int processor, size_t offset, size_t bytes);

 private:
  static constexpr size_t kUnit = 64 << 10;

  bool is_populated(size_t offset, size_t bytes) const;

  char* data_;
  std::map<size_t, int> processor_of_unit_;  // of those that the driver has placed
};

}  // namespace gpusim
