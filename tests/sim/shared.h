// Devices that several processes draw on: those that name one file in GPUSIM_SHARED.
//
// The file is a journal. A process appends what it wants, then replays the journal to learn whether
// that fitted. All replay the same entries in the same order, so they agree without a lock, and a
// process that is killed or stopped at any instant leaves nothing half done.
#pragma once

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>

#include "control.h"

namespace gpusim {

enum class Use : uint8_t {
  kResident,
  kManaged,   // counted, but takes no room: it may be paged out to the host
  kOverhead,  // takes room, but is no allocation of the program's
};

// Not thread-safe: each simulator calls it under a lock of its own.
class SharedDevices {
 public:
  struct Holding {
    pid_t pid = 0;
    uint64_t taken = 0;    // room on the device
    uint64_t counted = 0;  // its part of the counters' bytes
    uint64_t pieces = 0;
    uint64_t returns_at_ms = 0;  // set once the process is seen to be dead
  };

  struct State {
    uint64_t taken = 0;
    gpusim_counters counters{};
    std::map<uint64_t, Holding> holdings;  // by member
  };

  // Null without GPUSIM_SHARED.
  static SharedDevices* instance() {
    const auto create = [](const char* path) {
      return path != nullptr && *path != '\0' ? new SharedDevices(path) : nullptr;
    };
    static SharedDevices* const shared = create(std::getenv("GPUSIM_SHARED"));
    return shared;
  }

  // False if the device, of `total` bytes, is too full.
  bool take(int device, uint64_t bytes, Use use, uint64_t total) {
    if (pid_ != getpid()) join();
    read(device);
    append({member_, bytes, total, pid_, static_cast<uint16_t>(device), Entry::kTake, use});
    replay();
    return granted_;
  }

  // `whole` if that ends the piece. A forked child holds nothing of its parent's.
  void give_back(int device, uint64_t bytes, Use use, bool whole) {
    if (pid_ != getpid()) return;
    append({member_, bytes, 0, pid_, static_cast<uint16_t>(device),
            whole ? Entry::kFree : Entry::kShrink, use});
  }

  const State& read(int device) {
    replay();
    State& state = devices_[device];
    const auto since_boot = std::chrono::steady_clock::now().time_since_epoch();
    const uint64_t now_ms = since_boot / std::chrono::milliseconds(1);
    for (const auto& [member, holding] : state.holdings) {
      const bool known_dead = holding.returns_at_ms != 0;
      if (known_dead ? now_ms < holding.returns_at_ms : is_alive(member)) continue;
      append({member, now_ms + reap_ms_, 0, 0, static_cast<uint16_t>(device),
              known_dead || reap_ms_ == 0 ? Entry::kReap : Entry::kDied, Use::kResident});
    }
    replay();
    return state;
  }

 private:
  struct Entry {
    enum Action : uint8_t { kTake, kShrink, kFree, kDied, kReap };
    uint64_t member;
    uint64_t amount;  // bytes, or the time at which a dead member's return
    uint64_t total;
    pid_t pid;
    uint16_t device;
    Action action;
    Use use;
  };
  static_assert(sizeof(Entry) == 32, "a kill may cut a write that crosses a page");

  explicit SharedDevices(const char* path)
      : file_(open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    require(file_ >= 0);
    const char* delay = std::getenv("GPUSIM_REAP_MS");
    reap_ms_ = delay != nullptr ? std::strtoull(delay, nullptr, 10) : 0;
  }

  static void require(bool worked) {
    if (worked) return;
    std::perror("gpusim: GPUSIM_SHARED");
    std::abort();
  }

  static struct flock byte_of(uint64_t member) {
    struct flock byte = {};
    byte.l_type = F_WRLCK;
    byte.l_start = static_cast<off_t>(member);
    byte.l_len = 1;
    return byte;
  }

  // A member lives while it holds a lock on its byte. The kernel drops it, and forks lack it.
  void join() {
    pid_ = getpid();
    require(getrandom(&member_, sizeof member_, 0) == sizeof member_);
    member_ >>= 2;
    struct flock byte = byte_of(member_);
    require(fcntl(file_, F_SETLK, &byte) == 0);
  }

  bool is_alive(uint64_t member) const {
    struct flock byte = byte_of(member);
    require(fcntl(file_, F_OFD_GETLK, &byte) == 0);
    return byte.l_type != F_UNLCK;
  }

  void append(const Entry& entry) const {
    require(write(file_, &entry, sizeof entry) == sizeof entry);
  }

  void replay() {
    Entry entries[256];
    for (size_t count = std::size(entries); count == std::size(entries);) {
      const ssize_t bytes = pread(file_, entries, sizeof entries, replayed_);
      require(bytes >= 0);
      count = bytes / sizeof(Entry);
      replayed_ += static_cast<off_t>(count * sizeof(Entry));
      for (const Entry& entry : std::span(entries, count)) apply(entry, devices_[entry.device]);
    }
  }

  void apply(const Entry& entry, State& state) {
    uint64_t room = entry.use == Use::kManaged ? 0 : entry.amount;
    uint64_t counted = entry.use == Use::kOverhead ? 0 : entry.amount;
    if (entry.action == Entry::kTake) {
      const bool fits = state.taken + room <= entry.total;
      if (entry.member == member_) granted_ = fits;
      if (!fits) return;
      Holding& holding = state.holdings[entry.member];
      holding.pid = entry.pid;
      ++holding.pieces;
      holding.taken += room;
      holding.counted += counted;
      state.taken += room;
      state.counters.allocations += entry.use != Use::kOverhead;
      state.counters.bytes += counted;
      state.counters.peak_bytes = std::max(state.counters.peak_bytes, state.counters.bytes);
      return;
    }
    const auto found = state.holdings.find(entry.member);
    if (found == state.holdings.end()) return;
    Holding& holding = found->second;
    if (entry.action == Entry::kDied) {
      if (holding.returns_at_ms == 0) holding.returns_at_ms = entry.amount;
      return;
    }
    room = entry.action == Entry::kReap ? holding.taken : std::min(room, holding.taken);
    counted = entry.action == Entry::kReap ? holding.counted : std::min(counted, holding.counted);
    holding.taken -= room;
    holding.counted -= counted;
    holding.pieces -= entry.action == Entry::kFree;
    state.taken -= room;
    state.counters.bytes -= counted;
    state.counters.frees += entry.action == Entry::kFree && entry.use != Use::kOverhead;
    if (entry.action == Entry::kReap || holding.pieces == 0) state.holdings.erase(found);
  }

  const int file_;
  uint64_t reap_ms_ = 0;
  pid_t pid_ = 0;
  uint64_t member_ = 0;
  off_t replayed_ = 0;
  bool granted_ = false;
  std::map<int, State> devices_;
};

// gpusim_read_shared, for either simulator.
inline gpusim_counters shared_counters(int device) {
  if (SharedDevices* shared = SharedDevices::instance()) return shared->read(device).counters;
  std::fputs("gpusim: gpusim_read_shared needs GPUSIM_SHARED\n", stderr);
  std::abort();
}

}  // namespace gpusim
