#include "tracker/stats.h"

namespace vramshim {

Totals Stats::totals() const {
  Totals sum;
  for (const Usage& part : cache_usage()) {
    sum.live += part.live;
    sum.used += part.used;
    sum.idle += part.idle;
    sum.cached += part.idle + part.held_back;
    sum.allocations += part.allocations;
    sum.frees += part.frees;
    sum.spilled += part.spilled;
    sum.peak_spilled += part.peak_spilled;
    sum.spills += part.spills;
  }
  return sum;
}

std::array<KindTotals, kind_names.size()> Stats::totals_by_kind() const {
  const Totals all = totals();
  std::array<KindTotals, kind_names.size()> sums{{{all.live, all.allocations}}};
  KindTotals& remainder = sums.front();
  for (size_t kind = 1; kind < sums.size(); ++kind) {
    for (const Usage& part : cache_usage()) {
      sums[kind].live += part.kinds[kind].live;
      sums[kind].allocations += part.kinds[kind].allocations;
    }
    remainder.live = minus_or_zero(remainder.live, sums[kind].live);
    remainder.allocations = minus_or_zero(remainder.allocations, sums[kind].allocations);
  }
  return sums;
}

uint64_t Stats::cache_hits() const {
  uint64_t hits = totals().allocations;
  for (const Counter& count : misses) hits = minus_or_zero(hits, count);
  return hits;
}

void Stats::absorb(const Stats& other) {
  peak_live.raise_shared(other.peak_live);
  peak_used.raise_shared(other.peak_used);
  for (const auto count :
       {&Stats::driver_allocations, &Stats::driver_frees, &Stats::driver_nanoseconds,
        &Stats::refusals, &Stats::abandoned_bytes, &Stats::abandoned_allocations}) {
    (this->*count).add_shared(other.*count);
  }
  if (last_refusal_time.raise_shared(other.last_refusal_time)) {
    last_refusal_asked = other.last_refusal_asked;
    last_refusal_in_use = other.last_refusal_in_use;
    own_cap = other.own_cap;
  } else if (last_refusal_time == 0) {
    own_cap.raise_shared(other.own_cap);
  }
  for (size_t why = 0; why < misses.size(); ++why) misses[why].add_shared(other.misses[why]);
  for (const auto owner : {&Stats::pytorch, &Stats::other_suballocators}) {
    (this->*owner).segments.add_shared((other.*owner).segments);
    (this->*owner).pieces.add_shared((other.*owner).pieces);
  }

  caches.raise_shared(1);
  Usage& sum = usage.front();
  for (const Usage& part : other.cache_usage()) {
    for (const auto count : {&Usage::live, &Usage::used, &Usage::allocations, &Usage::frees,
                             &Usage::spilled, &Usage::spills}) {
      (sum.*count).add_shared(part.*count);
    }
    sum.peak_spilled.raise_shared(part.peak_spilled);
    for (size_t kind = 0; kind < part.kinds.size(); ++kind) {
      sum.kinds[kind].live.add_shared(part.kinds[kind].live);
      sum.kinds[kind].allocations.add_shared(part.kinds[kind].allocations);
    }
  }
}

}  // namespace vramshim
