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

// A trace numbers stacks as the process does, and frames and modules in the order in which it first
// needs them.
class StackDefinitions {
 public:
  void define_up_to(StackId stack, RecordWriter& records) {
    while (defined_ < stack) [[unlikely]] {
      define_next(records);
    }
  }

 private:
  // The module or the Python line, and the address.
  using FrameKey = std::pair<const void*, uint64_t>;
  struct FrameHash {
    size_t operator()(const FrameKey& key) const {
      return (reinterpret_cast<uintptr_t>(key.first) + key.second) * 0x9e3779b97f4a7c15U >> 32;
    }
  };

  void define_next(RecordWriter& records);
  uint32_t frame_number(const vramshim::Frame& frame, RecordWriter& records);
  uint32_t module_number(const vramshim::Module* module, RecordWriter& records);

  StackId defined_ = no_stack;
  tsl::robin_map<FrameKey, uint32_t, FrameHash> frames_;
  std::vector<const vramshim::Module*> modules_{nullptr};
};

}  // namespace vramshim::trace
