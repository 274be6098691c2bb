// One statistics file, format 1 (docs/statistics.md).
#pragma once

#include "cli/trace/reader.h"

namespace vramshim::report {

struct Statistics : trace::Process {
  struct Entry {
    DeviceIdentity device;
    uint64_t cap = unlimited;
    uint64_t peak = 0;  // in whole blocks, as the summary at exit gives it
    uint64_t peak_reserved = 0;
    uint64_t overhead_at_peak = 0;  // a part of that
    uint64_t peak_spilled = 0;
    uint64_t leaked = 0;  // live at exit, or abandoned
    uint64_t allocations = 0;
    uint64_t cache_hits = 0;
    uint64_t refusals = 0;
  };

  std::string label;
  std::vector<Entry> entries;
};

// Throws a CommandError that names the file and the fault.
Statistics read_statistics(const std::string& path);

}  // namespace vramshim::report
