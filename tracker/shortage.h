// Why a sub-allocator ran out of memory, in words. The library and the command share this.
#pragma once

#include <string>
#include <string_view>

#include "tracker/held.h"

namespace vramshim {

inline constexpr std::string_view pytorch_name = "PyTorch";

// One process's memory on one device.
struct Split {
  uint64_t pieces = 0;
  uint64_t idle = 0;  // in the sub-allocator's cache
  uint64_t rest = 0;
};

struct Shortage {
  Split split;
  uint64_t asked = 0;
  Refuser refuser = Refuser::driver;
  uint64_t capacity = 0;   // the cap, or the device's size
  uint64_t by_others = 0;  // of that capacity: the group's other members, or other processes
  bool has_fixed_segments = false;
};

enum class Verdict { too_many_pieces, fragmentation, outside };

Verdict verdict_on(const Shortage& shortage);

// "tensor", or for another owner "piece".
std::string_view piece_noun(std::string_view owner);
std::string split_phrase(std::string_view owner, const Split& split);
std::string verdict_phrase(std::string_view owner, const Shortage& shortage);

}  // namespace vramshim
