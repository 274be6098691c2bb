// Writes what events refer to, each thing once and before its first use.
#pragma once

#include <tsl/robin_map.h>

#include <vector>

#include "tracker/stacks/stacks.h"
#include "tracker/trace/record_writer.h"

namespace vramshim::trace {

// Both times are by the wall clock.
void define_process(RecordWriter& records, Nanoseconds start, Nanoseconds run_start);
void define_device(RecordWriter& records, const DeviceIdentity& device);

// A trace numbers stacks, frames and modules in the order in which it first needs them.
class StackNumbers {
 public:
  uint32_t number_of(StackId stack, RecordWriter& records) {
    const bool is_known = stack < stacks_.size() && stacks_[stack] != 0;
    return is_known ? stacks_[stack] : stack == no_stack ? 0 : define(stack, records);
  }

 private:
  // The module or the Python line, and the address.
  using FrameKey = std::pair<const void*, uint64_t>;
  struct FrameHash {
    size_t operator()(const FrameKey& key) const {
      return (reinterpret_cast<uintptr_t>(key.first) + key.second) * 0x9e3779b97f4a7c15U >> 32;
    }
  };

  uint32_t define(StackId stack, RecordWriter& records);
  uint32_t frame_number(const vramshim::Frame& frame, RecordWriter& records);
  uint32_t module_number(const vramshim::Module* module, RecordWriter& records);

  std::vector<uint32_t> stacks_;  // by StackId; 0 until it is written
  uint32_t stack_count_ = 0;
  tsl::robin_map<FrameKey, uint32_t, FrameHash> frames_;
  std::vector<const vramshim::Module*> modules_{nullptr};
};

}  // namespace vramshim::trace
