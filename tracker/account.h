// The ledger and the counters of one device, or of one vendor's pinned host memory.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/spin_lock.h"
#include "tracker/held.h"
#include "tracker/ledger.h"
#include "tracker/stacks/holdings.h"
#include "tracker/stats.h"

namespace vramshim {

class Publisher;

struct DeviceIdentity {
  static constexpr int pinned_host = -1;

  std::string api;
  int index = 0;
  std::string uuid;
  std::string name;
  size_t total_bytes = 0;

  bool is_host() const { return index == pinned_host; }
};

// Its pool's locks guard all writing.
class Account {
  Stats private_stats_;

 public:
  // `cap` is for this process alone.
  Account(DeviceIdentity identity, size_t cap, Membership* membership = nullptr,
          Publisher* publisher = nullptr);

  const DeviceIdentity device;
  Stats& stats;
  Ledger ledger;
  Publisher* const publisher;  // null if onlookers cannot see this account
  // By thread cache, while it is profiled. The last is for pieces and spilled blocks.
  std::array<Holdings, thread_slots + 1> holdings;
  // Guards all that is known of sub-allocators' pieces and of spilled blocks. Only the trace is
  // called under it.
  SpinLock pieces_lock;
  Counter pieces_made;
  size_t spilled = 0;
  Holdings spill_sites;  // all that each stack has ever spilled
  std::atomic<bool> has_mapped_segments = false;
  std::string group;  // the one that it belongs to, or that it sums up
  std::atomic<StackId> last_refusal_stack = no_stack;
  std::atomic<const Account*> next_listed = nullptr;

  Totals totals() const { return stats.totals(); }
  auto totals_by_kind() const { return stats.totals_by_kind(); }
  uint64_t cache_hits() const { return stats.cache_hits(); }
  uint64_t in_use() const { return minus_or_zero(ledger.reserved(), totals().cached); }
};

// Lists an account for the exit report. It must never be destroyed.
void list_account(Account& account);

// Those that were asked for memory, by API and index, with host memory last. Takes no lock.
std::vector<const Account*> active_accounts();

}  // namespace vramshim
