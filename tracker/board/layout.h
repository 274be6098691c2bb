// A user's board, version 1: where each of that user's processes shows its figures to `top` and
// `metrics`. There is no lock, and all zeros is an empty board. A process counts in its entry, so a
// stray write there can spoil its figures and the size of its cache, but never its cap.
#pragma once

#include <array>
#include <atomic>

#include "tracker/stats.h"

namespace vramshim {

// What only ever rises.
struct Counts {
  uint64_t allocations = 0;
  uint64_t misses = 0;
  uint64_t refusals = 0;
  uint64_t spills = 0;

  static Counts of(const Stats& stats);
  Counts& operator+=(const Counts& more);
};

// When a process was last at work: when it asked for memory, or kept a processor busy, as one that
// launches kernels does. A cache hit reads no clock, so that moment is known only to lie between
// two looks. The process looks at its misses, and so does every onlooker.
struct Activity {
  std::atomic<uint64_t> requests;
  std::atomic<Nanoseconds> earliest;
  std::atomic<Nanoseconds> latest;
  std::atomic<Nanoseconds> last_look;
  std::atomic<Nanoseconds> cpu_time;
  std::atomic<Nanoseconds> last_look_at_cpu;

  // True if there has been a request since the last look.
  bool look(const Stats& stats, Nanoseconds time);
  // Does nothing if the last such look was too recent to tell.
  void look_at_cpu(clockid_t clock, Nanoseconds time);
  static constexpr Nanoseconds shortest_cpu_look = 100 * millisecond;
};

// One process on one device. An entry stays with its device for good, and passes from a process
// that has ended to the next. It keeps the counts of all who had it.
struct BoardEntry {
  std::atomic<uint64_t> device;  // `device_key`; 0 in this entry and all later ones if unused
  std::atomic<int> holder;       // its token; 0 before the first
  std::atomic<int> described;    // the token of the process that the rest speaks of

  // Odd while the entry changes hands, and `stats` then means nothing. Each change writes the other
  // half of `earlier`, so no count is lost or doubled if the newcomer is killed in the midst of it.
  std::atomic<uint64_t> turn;
  std::array<Counts, 2> earlier;

  std::array<char, 8> api;
  std::array<char, 64> uuid;
  std::array<char, 128> name;
  int index;
  uint64_t total_bytes;

  int pid;
  uint32_t pid_namespace;
  int rank;  // -1 for none
  std::array<char, 256> command;
  std::array<char, 256> group;

  Counter cap;
  Counter vendor_reserved;
  Counter overhead;
  Counter peak_reserved;
  Activity activity;

  // `vramshim trim --all` raises the first, and the process raises the second to match.
  std::atomic<uint64_t> trims_asked;
  std::atomic<uint64_t> trims_done;
  std::atomic<unsigned> has_listener;  // a thread that looks often

  Stats stats;

  Counts& earlier_at(uint64_t when) { return earlier[(when + 1) / 2 % 2]; }
  Counts counts_at(uint64_t when);
};

struct BoardLayout {
  static constexpr uint64_t version_1 = 0x01'64'72'61'6f'62'73'76;  // "vsboard" and 1

  std::atomic<uint64_t> signature;
  std::atomic<Nanoseconds> birth;  // by the wall clock; it tells a board from the one before it
  std::array<BoardEntry, 2048> entries;
};

static_assert(sizeof(BoardLayout) == 11010176, "another layout needs another version");

}  // namespace vramshim
