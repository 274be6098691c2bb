// How the device moves data: every access is checked against the live allocations.
#pragma once

#include <hsa/hsa.h>

#include "workers.h"

namespace sim {

// Rows of bytes. The pitches are in bytes too.
struct Surface {
  char* start;
  size_t row_pitch = 0;
  size_t slice_pitch = 0;

  Surface at(size_t x, size_t y, size_t z) const {
    return {start + x + y * row_pitch + z * slice_pitch, row_pitch, slice_pitch};
  }
};

struct Extent {
  size_t bytes;
  size_t rows = 1;
  size_t slices = 1;
};

inline char* bytes(const void* pointer) { return static_cast<char*>(const_cast<void*>(pointer)); }

void copy(Surface to, Surface from, Extent extent);
void fill(char* to, size_t size, const char* pattern, size_t pattern_size);

// Gives `job` to the copy engine, which runs it once all `after` are zero, then completes `done`.
hsa_status_t start_copy(Job job, uint32_t count, const hsa_signal_t* after, hsa_signal_t done);

}  // namespace sim
