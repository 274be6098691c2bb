// Where the vendors differ in what a program may rely on.
#pragma once

#include <algorithm>

#include "base/units.h"
#include "tracker/allocation.h"

namespace vramshim {

// How a device rounds sizes.
struct Rounding {
  size_t small_step = 1;  // also the alignment of every allocation
  size_t small_limit = unlimited;
  size_t large_step = 1;
  // False where the runtime gives the rest of a large step to other allocations if it can. The
  // whole step is charged, but to ask for it would take memory that the program could have had.
  bool asks_for_large_steps = true;

  // How the size that we ask of the driver is rounded.
  constexpr Rounding of_requests() const {
    return asks_for_large_steps ? *this : Rounding{.small_step = small_step};
  }

  size_t up(size_t bytes) const {
    return round_up(bytes, bytes <= small_limit ? small_step : large_step);
  }
  size_t down(size_t bytes) const {
    return std::max(round_down(std::min(bytes, small_limit), small_step),
                    bytes > small_limit ? round_down(bytes, large_step) : 0);
  }
};

struct Quirks {
  const char* api = nullptr;
  Rounding rounding;
  size_t usual_pitch_step = 0;
  bool interior_pointer_frees = false;
  bool any_free_takes_any_memory = false;  // device or pinned
  bool every_free_waits = false;           // unless both it and the allocation are stream-ordered
  bool out_of_memory_nulls_output = false;
  bool (*outlives_context)(Kind) = nullptr;
  uint64_t first_buffer_id = 0;         // far above the vendor's own
  bool graphs_free_any_memory = false;  // and not just what they allocated
  bool pool_joins_frees = false;        // its own pool can serve one request from several
  bool spills_to_pinned = false;        // and not to managed memory
  // A failed allocation can replace an unread error or corrupt the vendor's pool, and on a GPU that
  // shares the host's memory one that does not fit can succeed, in slower memory.
  bool needs_room_beforehand = false;
};

}  // namespace vramshim
