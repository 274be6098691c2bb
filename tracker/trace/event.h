// One event of a trace, as it is before it is written and after it is read.
#pragma once

#include <optional>

#include "base/units.h"
#include "tracker/allocation.h"
#include "tracker/held.h"

namespace vramshim::trace {

struct Event {
  enum class Type {
    allocation,
    free,
    abandonment,
    refusal,
    spill,  // an allocation of `bytes` was spilled; or, with none, `spilled` has changed
    ledger,
    // These have no device.
    phase_begin,
    phase_end,
    exit,
    summary,  // stands for all events up to its time, in a trace that reached its limit
  };

  Type type = Type::allocation;
  Nanoseconds time = 0;  // since the start of tracing; never falls
  uint32_t thread = 0;   // the kernel's ID
  uint32_t device = 0;

  // A free or an abandonment repeats the kind, size and stack of the allocation that it ends.
  Kind kind = Kind::device;
  Role role = Role::plain;  // the stack's
  Refuser refuser = Refuser::driver;
  uint32_t stack = 0;
  StreamId stream = default_stream;
  Address address = 0;
  uint64_t bytes = 0;  // as requested

  std::optional<uint64_t> not_ours{};  // of a refusal
  uint64_t by_peers = 0;               // likewise

  uint64_t spilled = 0;      // of a spill event: the live bytes in host memory
  uint64_t reserved = 0;     // of a ledger event
  uint64_t overhead = 0;     // a part of that
  uint64_t cap = unlimited;  // of a ledger event or a refusal

  uint64_t phase = 0;  // its end has the same number
  uint32_t name = 0;   // of a phase that begins
  int status = 0;      // of the exit

  bool has_device() const { return type <= Type::ledger; }
};

}  // namespace vramshim::trace
