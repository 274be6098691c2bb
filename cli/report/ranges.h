// Things that cover ranges of addresses, found by address.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace vramshim::report {

template <typename Value>
class Ranges {
 public:
  // The linker moves the code that it drops to address 0.
  void add(uint64_t begin, uint64_t end, const Value& value) {
    if (begin != 0 && begin < end) ranges_.push_back({begin, end, value});
  }
  // Call between adding and finding.
  void sort() { std::ranges::sort(ranges_, {}, &Range::begin); }

  Value* find(uint64_t address) {
    auto after = std::ranges::upper_bound(ranges_, address, {}, &Range::begin);
    if (after == ranges_.begin()) return nullptr;
    Range& range = *--after;
    return address < range.end ? &range.value : nullptr;
  }

 private:
  struct Range {
    uint64_t begin;
    uint64_t end;
    Value value;
  };

  std::vector<Range> ranges_;
};

}  // namespace vramshim::report
