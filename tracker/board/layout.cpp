#include "tracker/board/layout.h"

namespace vramshim {

Counts Counts::of(const Stats& stats) {
  const Totals totals = stats.totals();
  Counts counts{
      .allocations = totals.allocations, .refusals = stats.refusals, .spills = totals.spills};
  for (const Counter& count : stats.misses) counts.misses += count;
  return counts;
}

Counts& Counts::operator+=(const Counts& more) {
  allocations += more.allocations;
  misses += more.misses;
  refusals += more.refusals;
  spills += more.spills;
  return *this;
}

bool Activity::look(const Stats& stats, Nanoseconds time) {
  constexpr auto relaxed = std::memory_order_relaxed;
  uint64_t seen = stats.refusals + stats.usage.front().spills;
  for (const Usage& part : stats.cache_usage()) seen += part.allocations;
  const bool is_news = seen > requests.load(relaxed);
  if (is_news) {
    requests.store(seen, relaxed);
    earliest.store(last_look.load(relaxed), relaxed);
    latest.store(time, relaxed);
  }
  last_look.store(time, relaxed);
  return is_news;
}

void Activity::look_at_cpu(clockid_t clock, Nanoseconds time) {
  const Nanoseconds before = last_look_at_cpu;
  timespec used{};
  if (time - before < shortest_cpu_look || clock_gettime(clock, &used) != 0) return;
  // A sleeping process has threads that wake now and then, but not for a tenth of the time.
  if (to_nanoseconds(used) - cpu_time > (time - before) / 10) {
    earliest = std::max(earliest.load(), before);
    latest = time;
  }
  cpu_time = to_nanoseconds(used);
  last_look_at_cpu = time;
}

Counts BoardEntry::counts_at(uint64_t when) {
  Counts counts = earlier_at(when);
  if (when % 2 == 0) counts += Counts::of(stats);
  return counts;
}

}  // namespace vramshim
