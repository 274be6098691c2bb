// The ledger and the counters of one device, or of one vendor's pinned host memory.
#pragma once

#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "base/thread_slot.h"
#include "tracker/allocation.h"
#include "tracker/figure.h"
#include "tracker/ledger.h"

namespace vramshim {

// Why an allocation went to the driver.
enum class Miss : uint8_t { new_size, evicted, exported, capture, pool_off, never_pooled };

inline constexpr std::array miss_names{"new_size", "evicted",  "exported",
                                       "capture",  "pool_off", "never_pooled"};

struct DeviceIdentity {
  static constexpr int pinned_host = -1;

  std::string api;
  int index = 0;
  std::string uuid;
  std::string name;
  size_t total_bytes = 0;

  bool is_host() const { return index == pinned_host; }
};

struct KindUsage {
  Figure live;
  Figure allocations;
};

// The counters that a cache hit changes. Each thread slot has its own.
struct Usage {
  Figure live;       // as requested
  Figure used;       // as rounded
  Figure idle;       // cached in whole blocks that could be evicted now
  Figure held_back;  // cached, but pending or in the arena
  Figure allocations;
  Figure frees;
  std::array<KindUsage, kind_names.size()> kinds;  // Kind::device is the remainder, not kept
};

struct Totals {
  uint64_t live = 0;
  uint64_t used = 0;
  uint64_t idle = 0;
  uint64_t cached = 0;
  uint64_t allocations = 0;
  uint64_t frees = 0;

  uint64_t live_allocations() const { return minus_or_zero(allocations, frees); }
};

struct KindTotals {
  uint64_t live = 0;
  uint64_t allocations = 0;
};

// Its pool's locks guard all writing.
struct Account {
  Account(DeviceIdentity identity, size_t cap) : device(std::move(identity)), ledger(cap) {}

  std::array<std::atomic<const Usage*>, thread_slots + 1> usage{};  // ends with a null
  const DeviceIdentity device;
  Ledger ledger;
  Figure peak_live;
  Figure peak_used;
  Figure driver_allocations;
  Figure driver_frees;
  Figure driver_nanoseconds;  // in its allocate and free calls
  Figure refusals;
  Figure abandoned_bytes;  // still live when their context ended
  Figure abandoned_allocations;
  std::array<Figure, miss_names.size()> misses;
  std::atomic<const Account*> next_listed = nullptr;

  Totals totals() const;
  std::array<KindTotals, kind_names.size()> totals_by_kind() const;
  uint64_t cache_hits() const;
  uint64_t in_use() const { return minus_or_zero(ledger.reserved(), totals().cached); }
};

// Lists an account for the exit report. It must never be destroyed.
void list_account(Account& account);

// Those that were asked for memory, by API and index, with host memory last. Takes no lock.
std::vector<const Account*> active_accounts();

}  // namespace vramshim
