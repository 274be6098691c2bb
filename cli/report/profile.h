// What the traces of a job say, as plain data. Every form of report renders this.
// Every string in it comes from the program, and may hold any bytes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/trace/reader.h"
#include "tracker/shortage.h"

namespace vramshim {

struct Profile {
  // A call in the program. An inlined call has one of its own.
  struct Location {
    std::string function;  // demangled; "libx.so+0x1a2b" where there is no name
    std::string file;      // empty if unknown
    int line = 0;          // 0 if unknown
    std::string library;   // the binary's file name; for Python, the package or the script
    bool is_python = false;
    bool is_inlined = false;  // into the next frame of its site
    bool is_own = false;      // the user's code, and not an installed library's or its headers'
    uint64_t address = 0;     // in the binary; given only where there is no line

    auto operator<=>(const Location&) const = default;
  };

  // A call stack that allocates. It is the same site in every process.
  struct Site {
    // Into `locations`, innermost first, without the shim's and the vendor's. Never empty: with
    // stacks off there is one that says so.
    std::vector<uint32_t> frames;
    size_t own = 0;  // into `frames`: the innermost that is the user's own, and names it
    Role role = Role::plain;
    std::string suballocator{};
    bool is_suppressed = false;
  };

  struct Figures {
    Held at_peak;
    Held at_failure;        // at the last refusal
    Held at_first_failure;  // the same, if there was only one
    Held leaked;            // live at the trace's end, or abandoned
    Held abandoned;         // the part of `leaked` that was live when its context ended
    Held suppressed;        // would be leaked
    Held allocated;         // over the whole run
    Held growth;            // bytes a minute, and the sites that have any
    Held spilled;           // over the whole run; only in a memory's `spill_sites` and its total

    Figures& operator+=(const Figures& other) {
      at_peak += other.at_peak;
      at_failure += other.at_failure;
      at_first_failure += other.at_first_failure;
      leaked += other.leaked;
      abandoned += other.abandoned;
      suppressed += other.suppressed;
      allocated += other.allocated;
      growth += other.growth;
      spilled += other.spilled;
      return *this;
    }
  };

  struct SiteUse : Figures {
    uint32_t site = 0;
  };

  // It holds until the next one. Where many were merged, their highest and their last are kept.
  struct Sample {
    Nanoseconds time = 0;  // since the process's start
    uint64_t live = 0;
    uint64_t cached = 0;  // charged to the cap besides: our cache, rounding, the vendor's pools
    uint64_t cap = unlimited;
    uint64_t pieces = 0;  // the part of `live` that a sub-allocator gave out
    uint64_t idle = 0;    // in that one's cache
    uint64_t overhead = 0;
    uint64_t spilled = 0;  // of `live` and `idle`, what lies in host memory

    uint64_t charged() const { return minus_or_zero(live + idle + cached + overhead, spilled); }
    Split split() const { return {pieces, idle, live - pieces}; }
  };

  struct Failure {
    Sample when;
    uint64_t asked = 0;  // 0 where the driver chose the size: a module, a context or a graph
    Kind kind = Kind::device;
    uint32_t site = 0;
    uint64_t allocations_after = 0;
    Refuser refuser = Refuser::driver;
    std::optional<uint64_t> not_ours;  // of the device: other processes, contexts and modules
    uint64_t by_peers = 0;             // in its group
  };

  struct SiteChange {
    uint32_t site = 0;
    Held allocated;
    Held freed;
  };

  // A time at which it is known what each site held: the sum of the changes up to it.
  struct Moment {
    Nanoseconds time = 0;
    uint64_t live = 0;
    std::vector<SiteChange> changes;
  };

  // All of the program's ranges that have one name.
  struct Phase {
    std::string name;
    uint64_t count = 0;
    uint64_t time = 0;
    uint64_t peak = 0;
  };

  // One such range.
  struct Slice {
    std::string name;
    uint32_t thread = 0;
    Nanoseconds begin = 0;
    Nanoseconds end = 0;
  };

  // One process's use of one device, or of one vendor's pinned host memory.
  struct Memory {
    size_t process = 0;  // into `processes`
    DeviceIdentity device;
    std::string suballocator;  // its name, if there is one
    Sample peak;               // the first time that `live` was at its highest
    uint64_t peak_pieces = 0;
    Figures total;
    std::vector<SiteUse> sites;    // by bytes at the peak, most first
    std::vector<Sample> timeline;  // by time; at most about 2,000, fewer when there are many traces
    std::vector<Moment> moments;   // by time, with the peak among them
    std::vector<Phase> phases;     // by peak, most first

    uint64_t peak_spilled = 0;
    std::vector<SiteUse> spill_sites;  // most first

    uint64_t refusals = 0;          // that the program was told of
    uint64_t retries = 0;           // those that the sub-allocator mended by itself
    std::vector<Failure> failures;  // by time; at most 200, always with the first and the last
    bool has_recovered = false;     // from the last

    // If something grew: until when, and the most that was live near then.
    Nanoseconds grew_until = 0;
    uint64_t latest_high = 0;

    bool is_out_of_memory() const { return refusals > 0 && !has_recovered; }
    uint64_t capacity() const;  // the cap, or else the device's size
    std::optional<Nanoseconds> full_at() const;
  };

  // Sums over memories, each at its own peak and failure.
  struct Merged {
    Figures total;
    std::vector<SiteUse> sites;  // by bytes at the peak, most first
  };

  struct Process : trace::Process {
    std::string path;   // of its trace
    std::string label;  // "rank 3", or else "pid 1234"
    Nanoseconds duration = 0;
    bool is_finished = false;  // else `leaked` is only what was live when the trace stopped
    std::optional<int> exit_status{};
    Nanoseconds from = 0;  // the part that is reported
    Nanoseconds to = 0;
    std::vector<Slice> slices{};
    bool lacks_events = false;  // its trace was cut off, or stopped while it ran on
  };

  std::vector<Location> locations;
  std::vector<Site> sites;
  std::vector<Process> processes;  // by rank, then by start
  // The worst first: those that ran out of memory, then devices before pinned memory, then by peak.
  // Empty if nothing was asked for.
  std::vector<Memory> memories;
  Merged devices;
  Merged pinned;
  std::vector<std::string> notes;  // whole sentences: a cut-off trace, a changed binary

  // The user's own, or all if there is none.
  std::vector<uint32_t> own_frames(uint32_t site) const;
  // Only for a sub-allocator's request.
  std::optional<Shortage> shortage_at(const Memory& memory, const Failure& failure) const;
};

}  // namespace vramshim
