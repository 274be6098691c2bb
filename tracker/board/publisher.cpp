#include "tracker/board/publisher.h"

#include <unistd.h>

#include "base/errno_guard.h"
#include "base/run.h"
#include "tracker/board/segments.h"
#include "tracker/group/layout.h"
#include "tracker/group/registry.h"

namespace vramshim {
namespace {

BoardEntry* take_board_entry(BoardLayout& board, uint64_t device, int token) {
  for (BoardEntry& entry : board.entries) {
    uint64_t found = 0;
    if (!entry.device.compare_exchange_strong(found, device) && found != device) continue;
    int holder = entry.holder;
    if ((holder == 0 || is_token_gone(holder)) &&
        entry.holder.compare_exchange_strong(holder, token)) {
      return &entry;
    }
  }
  return nullptr;
}

// Keeps the last holder's counts and clears the rest. The turn is left odd.
void clear_board_entry(BoardEntry& entry) {
  if (const uint64_t turn = entry.turn; turn % 2 == 0) {
    entry.earlier_at(turn + 1) = entry.counts_at(turn);
    entry.turn = turn + 1;
  }
  entry.stats = {};
  entry.cap.set(unlimited);
  entry.vendor_reserved = entry.overhead = entry.peak_reserved = {};
  Activity& activity = entry.activity;
  activity.requests = 0;
  activity.earliest = activity.latest = activity.last_look = activity.last_look_at_cpu =
      coarse_now();
  activity.cpu_time = now(CLOCK_PROCESS_CPUTIME_ID);
  entry.trims_done = entry.trims_asked.load();
  entry.has_listener = 0;
}

// Counts are only raised, since those in a group's file start anew if that is erased.
void copy_figures(const Stats& from, Stats& to) {
  const Totals totals = from.totals();
  Usage& sum = to.usage.front();
  to.caches.set(1);
  sum.live.set(totals.live);
  sum.used.set(totals.used);
  sum.held_back.set(totals.cached);
  sum.kinds[static_cast<size_t>(Kind::vendor_pool)].live.set(from.live_bytes(Kind::vendor_pool));
  sum.spilled.set(totals.spilled);
  to.withheld = from.withheld;
  to.pytorch = from.pytorch;
  to.other_suballocators = from.other_suballocators;

  sum.allocations.raise_shared(totals.allocations);
  sum.peak_spilled.raise_shared(totals.peak_spilled);
  sum.spills.raise_shared(totals.spills);
  to.refusals.raise_shared(from.refusals);
  for (size_t why = 0; why < to.misses.size(); ++why) to.misses[why].raise_shared(from.misses[why]);
}

}  // namespace

Publisher* Publisher::start(const DeviceIdentity& device, std::string_view group) {
  const ErrnoGuard errno_guard;
  static BoardLayout* const board = attach_own_board();
  static const int token = board != nullptr ? make_token() : 0;
  // A process that has since moved to another IPC namespace would take all tokens to be gone.
  if (token == 0 || is_token_gone(token)) return nullptr;

  std::string command;
  for (const std::string& word : command_line()) command += (command.empty() ? "" : " ") + word;
  const int rank = launcher_rank().value_or(-1);
  BoardEntry* entry = take_board_entry(*board, device_key(device.api, device.uuid), token);
  if (entry == nullptr) return nullptr;

  clear_board_entry(*entry);
  store_text(entry->api, device.api);
  store_text(entry->uuid, device.uuid);
  store_text(entry->name, device.name);
  entry->index = device.index;
  entry->total_bytes = device.total_bytes;
  entry->pid = getpid();
  entry->pid_namespace = own_pid_namespace();
  entry->rank = rank;
  store_text(entry->command, command);
  store_text(entry->group, group);
  auto* publisher = new Publisher(*entry);
  entry->described = token;
  ++entry->turn;
  return publisher;
}

void Publisher::publish(const Account& account) {
  if (&account.stats != &entry_.stats) copy_figures(account.stats, entry_.stats);
  entry_.cap.set(account.ledger.cap());
  entry_.peak_reserved.set(account.ledger.peak_reserved());
  Activity& activity = entry_.activity;
  const Nanoseconds time = coarse_now();
  if (!driver_allocations_.is(account.stats.driver_allocations)) {
    driver_allocations_ = account.stats.driver_allocations;
    activity.look_at_cpu(CLOCK_PROCESS_CPUTIME_ID, time);
  }
  // The process looks during a call, or from a thread that looks often.
  if (activity.look(entry_.stats, time)) activity.earliest.store(time, std::memory_order_relaxed);
}

bool Publisher::note_visit(const Stats& stats) {
  entry_.has_listener = 1;
  entry_.activity.look_at_cpu(CLOCK_PROCESS_CPUTIME_ID, coarse_now());
  const uint64_t allocations = stats.totals().allocations;
  return std::exchange(allocations_at_visit_, allocations) == allocations;
}

void Publisher::answer_trim(FunctionRef<void()> trim) const {
  const uint64_t asked = entry_.trims_asked;
  if (asked == entry_.trims_done) return;
  trim();
  entry_.trims_done = asked;
}

}  // namespace vramshim
