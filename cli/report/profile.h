// What the traces of a job say, as plain data. The text report, the page and pprof all render this.
// Every string in it comes from the program, and may hold any bytes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/trace/reader.h"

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
    uint64_t address = 0;     // in the binary; given only for a named function without a line

    auto operator<=>(const Location&) const = default;
  };

  // A call stack that allocates. It is the same site in every process.
  struct Site {
    // Into `locations`, innermost first, without the shim's and the vendor's. Never empty: with
    // stacks off there is one that says so.
    std::vector<uint32_t> frames;
    size_t own =
        0;  // into `frames`: the innermost that is the user's own code, which names the site
  };

  struct Held {
    uint64_t bytes = 0;  // as the program asked for them
    uint64_t count = 0;  // of allocations

    Held& operator+=(const Held& other) {
      bytes += other.bytes;
      count += other.count;
      return *this;
    }
    bool operator==(const Held&) const = default;
  };

  struct Figures {
    Held at_peak;
    Held at_failure;        // at the last refusal
    Held at_first_failure;  // the same, if there was only one
    Held leaked;            // live at the trace's end, or abandoned
    Held abandoned;         // the part of `leaked` that was live when its context ended
    Held allocated;         // over the whole run

    Figures& operator+=(const Figures& other) {
      at_peak += other.at_peak;
      at_failure += other.at_failure;
      at_first_failure += other.at_first_failure;
      leaked += other.leaked;
      abandoned += other.abandoned;
      allocated += other.allocated;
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
    uint64_t cached =
        0;  // charged to the cap but not live: the cache, rounding, the vendor's pools
    uint64_t cap = unlimited;
  };

  struct Failure {
    Sample when;
    uint64_t asked = 0;  // 0 where the driver chose the size: a module, a context or a graph
    Kind kind = Kind::device;
    uint32_t site = 0;
    uint64_t allocations_before = 0;
    bool by_cap = false;               // else by the driver
    std::optional<uint64_t> not_ours;  // of the device: other processes, contexts and modules
  };

  // One process's use of one device, or of one vendor's pinned host memory.
  struct Memory {
    size_t process = 0;  // into `processes`
    DeviceIdentity device;
    Sample peak;  // the first time that `live` was at its highest
    Figures total;
    std::vector<SiteUse> sites;    // by bytes at the peak, most first
    std::vector<Sample> timeline;  // by time; at most about 2,000, fewer when there are many traces
    uint64_t refusals = 0;
    std::vector<Failure> failures;  // by time; at most 200, always with the first and the last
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
  };

  std::vector<Location> locations;
  std::vector<Site> sites;
  std::vector<Process> processes;  // by rank, then by start
  // The worst first: those with refusals, then devices before pinned memory, then by peak. Empty
  // if nothing was asked for.
  std::vector<Memory> memories;
  Merged devices;
  Merged pinned;
  std::vector<std::string> notes;  // whole sentences: a cut-off trace, a changed binary
};

}  // namespace vramshim
