#include "cli/group/processes.h"

#include <map>

#include "tracker/group/layout.h"

namespace vramshim {
namespace {

std::span<BoardEntry> used_entries(const Board& board) {
  auto& entries = board.layout->entries;
  return {entries.begin(),
          std::ranges::find_if(entries, [](const BoardEntry& entry) { return entry.device == 0; })};
}

DeviceIdentity device_of(const BoardEntry& entry) {
  return {load_text(entry.api), entry.index, load_text(entry.uuid), load_text(entry.name),
          entry.total_bytes};
}

// A call that is passed to the vendor publishes no ledger, so that is worked out from its counters.
void read_figures(const BoardEntry& entry, MemberView& view) {
  const Stats& stats = entry.stats;
  view.totals = stats.totals();
  view.overhead = entry.overhead;
  const size_t idle_in_vendor_pool =
      minus_or_zero(entry.vendor_reserved, stats.live_bytes(Kind::vendor_pool));
  view.reserved = view.totals.used + view.totals.cached + idle_in_vendor_pool + view.overhead;
  view.totals.cached += idle_in_vendor_pool + stats.withheld;
  view.peak_reserved = std::max<size_t>(entry.peak_reserved, view.reserved);
  view.refusals = stats.refusals;
  view.cache_hits = stats.cache_hits();
  view.suballocator_idle = stats.suballocator_idle();
}

// `pid` is 0 if the process cannot be seen from here.
ProcessView::Idle look_at_activity(BoardEntry& entry, pid_t pid) {
  Activity& activity = entry.activity;
  const Nanoseconds time = coarse_now();
  activity.look(entry.stats, time);
  if (clockid_t clock{}; pid != 0 && clock_getcpuclockid(pid, &clock) == 0) {
    activity.look_at_cpu(clock, time);
  }
  const Nanoseconds latest = std::clamp<Nanoseconds>(activity.latest, 0, time);
  return {time - latest, time - std::clamp<Nanoseconds>(activity.earliest, 0, latest)};
}

std::optional<ProcessView> view_process(BoardEntry& entry, uid_t user) {
  const uint64_t turn = entry.turn;
  const std::optional<pid_t> pid = token_holder(entry.described, user);
  if (turn == 0 || turn % 2 == 1 || !pid) return std::nullopt;
  ProcessView view;
  view.pid = entry.pid;
  view.pid_here = *pid != 0 ? *pid : entry.pid;
  view.pid_namespace = entry.pid_namespace;
  view.user = user;
  if (entry.rank >= 0) view.rank = entry.rank;
  view.command = load_text(entry.command);
  view.device = device_of(entry);
  view.group = load_text(entry.group);
  view.cap = entry.cap;
  view.idle = look_at_activity(entry, *pid);
  view.entry = &entry;
  read_figures(entry, view);
  return entry.turn == turn ? std::optional(view) : std::nullopt;
}

std::vector<ProcessView> view_once(const std::vector<Board>& boards) {
  std::vector<ProcessView> views;
  for (const Board& board : boards) {
    for (BoardEntry& entry : used_entries(board)) {
      if (auto view = view_process(entry, board.owner)) views.push_back(*view);
    }
  }
  return views;
}

Counts counts_of(BoardEntry& entry) {
  Counts counts;
  for (int tries = 0; tries < 100; ++tries) {
    const uint64_t turn = entry.turn;
    counts = entry.counts_at(turn);
    if (entry.turn == turn) break;
  }
  return counts;
}

}  // namespace

std::vector<ProcessView> view_processes(const std::vector<Board>& boards) {
  // One that does not look for itself may have gone back to work, and a second look tells.
  const auto is_in_doubt = [](const ProcessView& view) {
    return view.entry->has_listener == 0 && view.idle && view.idle->at_most > 2 * second;
  };
  std::vector<ProcessView> views = view_once(boards);
  if (std::ranges::none_of(views, is_in_doubt)) return views;
  sleep_for(2 * Activity::shortest_cpu_look);
  return view_once(boards);
}

std::vector<Tally> tally_boards(const std::vector<Board>& boards) {
  std::vector<Tally> tallies;
  for (const Board& board : boards) {
    std::map<uint64_t, Tally> by_device;
    for (BoardEntry& entry : used_entries(board)) {
      if (entry.turn < 2) continue;  // its first process has yet to describe it
      Tally& tally = by_device[entry.device];
      tally.device = device_of(entry);
      tally.counts += counts_of(entry);
    }
    for (auto& [key, tally] : by_device) {
      tally.board = board.layout->birth;
      tally.user = board.owner;
      tallies.push_back(tally);
    }
  }
  return tallies;
}

}  // namespace vramshim
