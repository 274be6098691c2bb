// A trace in the form that is quickest to play many times: for each device, a list of steps.
#pragma once

#include <deque>
#include <vector>

#include "cli/trace/reader.h"
#include "pool/request.h"

namespace vramshim::replay {

struct Step {
  static constexpr int size_bits = 44;
  static constexpr int slot_bits = 21;
  static constexpr int stream_bits = 64 - size_bits - 4;

  uint64_t bytes : size_bits;  // 0 for a free
  uint64_t kind : 4;
  uint64_t stream : stream_bits;
  uint64_t slot : slot_bits;  // names an allocation while it is live
  uint64_t milliseconds : 64 - slot_bits;
};

struct Refused {
  uint64_t bytes = 0;
  uint64_t used_with_it = 0;  // it and all that was live, as the device rounds them
  Nanoseconds time = 0;
  bool by_cap = false;
  std::optional<uint64_t> not_ours;
  uint64_t by_peers = 0;
};

struct Script {
  DeviceIdentity device;
  Rounding rounding;
  std::deque<Step> steps;  // only what was granted
  size_t slots = 0;
  std::vector<size_t> first_slots{0};  // of each process, in a job's script

  uint64_t allocations = 0;
  uint64_t peak_live = 0;
  uint64_t peak_used = 0;  // as the device rounds sizes
  uint64_t peak_in_vendor_pool = 0;
  // A cache of the program's own would be emptied under a lower cap, and might then fit.
  bool has_own_cache = false;
  uint64_t peak_without_own_cache = 0;  // if that is known
  uint64_t sum_of_peaks = 0;            // in a job's script: of each process's `peak_used`
  bool has_stream_ordered = false;      // served by our pool when it was recorded
  bool has_several_threads = false;
  size_t recorded_cap = unlimited;

  uint64_t refusals = 0;
  uint64_t refusals_without_size = 0;  // of those: for a module, a context or a graph
  std::optional<Refused>
      hardest;  // the refusal that needed most, of those that the device can hold
  std::optional<Refused> hopeless;  // the one that needed least, of the others
};

struct Recording : trace::Process {
  Nanoseconds duration = 0;
  size_t processes = 1;
  bool is_whole = false;
  bool uses_jax = false;         // whose cache `record` switches off
  bool may_size_itself = false;  // it asked how much memory is free, and then for more
  std::vector<Script> scripts;   // of the devices that were asked for memory, host memory last
};

Recording read_recording(const std::string& path);

// The processes of one job on one clock, with a script for each physical device.
Recording merge_job(std::vector<Recording> processes);

}  // namespace vramshim::replay
