// The run is cut into eighths, and a site's floor in each is the least that it held there. That
// leaves out all that a step allocates and frees again. The first quarter is warm-up, and a cache
// that fills up has floors that level off. For a leak that begins late, the same is done with the
// run's last half, quarter and eighth.
#include "cli/report/growth.h"

#include <map>
#include <numeric>

namespace vramshim::report {
namespace {

constexpr size_t windows = 8;
constexpr size_t first_judged = 2;
constexpr Nanoseconds shortest_run = 250 * millisecond;

using Floors = std::array<uint64_t, windows>;

bool rises_steadily(const Floors& floors) {
  size_t rises = 0;
  for (size_t at = first_judged + 1; at < windows; ++at) {
    if (floors[at] < floors[at - 1]) return false;
    rises += floors[at] > floors[at - 1] ? 1 : 0;
  }
  const uint64_t earlier = floors[5] - floors[3];
  const uint64_t later = floors[7] - floors[5];
  return rises >= 4 && floors[7] > floors[6] && later >= earlier / 2;
}

struct Measured {
  std::vector<Floors> floors;         // by site
  std::vector<uint64_t> most_before;  // likewise: the most that it held before the first window
  std::array<Nanoseconds, windows> starts{};
  uint64_t latest_high = 0;
};

struct Run {
  std::span<const trace::Span> spans;  // up to the last allocation
  std::span<const trace::Change> start;
  std::span<const uint32_t> use_by_stack;
  size_t sites;

  // `clock` is the time, or the count of allocations. The windows cover the last `share` of it.
  Measured measure(FunctionRef<double(const trace::Level&)> clock, double share) const {
    Measured result{std::vector<Floors>(sites), std::vector<uint64_t>(sites)};
    std::vector<uint64_t> held(use_by_stack.size());
    for (const trace::Change& change : start) held[change.stack] = change.allocated.bytes;
    const double length = (clock(spans.back().end) - clock(spans.front().high)) * share;
    const double first = clock(spans.back().end) - length;
    auto next = spans.begin();
    std::vector<uint64_t> most = held;
    for (; share < 1 && std::next(next) != spans.end() && clock(next->end) <= first; ++next) {
      for (const auto* changes : {&next->rise, &next->fall}) {
        for (const trace::Change& change : *changes) {
          held[change.stack] += change.allocated.bytes - change.freed.bytes;
          most[change.stack] = std::max(most[change.stack], held[change.stack]);
        }
      }
    }
    for (size_t stack = 0; stack < held.size(); ++stack) {
      if (use_by_stack[stack] < sites) result.most_before[use_by_stack[stack]] += most[stack];
    }
    for (size_t window = 0; window < windows; ++window) {
      result.starts[window] = next == spans.begin() ? next->high.time : std::prev(next)->end.time;
      std::vector<uint64_t> lowest = held;
      const auto apply = [&](const std::vector<trace::Change>& changes) {
        for (const trace::Change& change : changes) {
          held[change.stack] += change.allocated.bytes - change.freed.bytes;
          lowest[change.stack] = std::min(lowest[change.stack], change.lowest);
        }
      };
      const bool is_last = window + 1 == windows;
      const double until = first + length * static_cast<double>(window + 1) / windows;
      for (; next != spans.end() && (is_last || clock(next->end) <= until); ++next) {
        if (is_last) result.latest_high = std::max(result.latest_high, next->high.live());
        // An interpreter frees everything as it ends, perhaps right after the last allocation.
        if (std::next(next) == spans.end()) continue;
        apply(next->rise);
        apply(next->fall);
      }
      for (size_t stack = 0; stack < held.size(); ++stack) {
        if (use_by_stack[stack] < sites)
          result.floors[use_by_stack[stack]][window] += lowest[stack];
      }
    }
    return result;
  }

  // By site: how many allocations had been made in all when it made its last.
  std::vector<uint64_t> last_allocations() const {
    std::vector<uint64_t> last(sites);
    for (const trace::Span& span : spans) {
      for (const auto* changes : {&span.rise, &span.fall}) {
        for (const trace::Change& change : *changes) {
          const uint32_t site = use_by_stack[change.stack];
          if (change.allocated.count > 0 && site < sites) last[site] = span.end.allocations;
        }
      }
    }
    return last;
  }
};

// One line of the user's reaches a framework's allocator by many paths.
std::vector<std::vector<size_t>> sites_by_own_frames(const Profile& profile,
                                                     const Profile::Memory& memory) {
  std::map<std::vector<uint32_t>, std::vector<size_t>> groups;
  for (size_t index = 0; index < memory.sites.size(); ++index) {
    groups[profile.own_frames(memory.sites[index].site)].push_back(index);
  }
  std::vector<std::vector<size_t>> lists;
  lists.reserve(groups.size());
  for (auto& [frames, members] : groups) lists.push_back(std::move(members));
  return lists;
}

std::span<const trace::Span> while_allocating(std::span<const trace::Span> spans) {
  while (!spans.empty() && spans.front().end.allocations == 0) spans = spans.subspan(1);
  while (spans.size() > 1 &&
         spans.back().end.allocations == spans[spans.size() - 2].end.allocations) {
    spans = spans.first(spans.size() - 1);
  }
  return spans;
}

}  // namespace

void find_growth(const Profile& profile, std::span<const trace::Span> spans,
                 std::span<const trace::Change> start, std::span<const uint32_t> use_by_stack,
                 Nanoseconds end, Profile::Memory& memory) {
  const auto active = while_allocating(spans);
  if (active.size() < windows) return;
  const trace::Level& last = active.back().end;
  const Nanoseconds length = last.time - active.front().high.time;
  // If it then ran on for longer without allocating, all of that was warm-up.
  const bool has_settled =
      !memory.is_out_of_memory() && end - last.time > std::max(length, 5 * second);
  if (length < shortest_run || has_settled) return;

  const Run run{spans.first(active.data() - spans.data() + active.size()), start, use_by_stack,
                memory.sites.size()};
  // A slow start hides a leak from the first clock, and a start with many allocations from the
  // other.
  std::vector<Measured> measures;
  for (const double share : {1.0, 0.5, 0.25, 0.125}) {
    measures.push_back(run.measure(
        [](const trace::Level& level) { return static_cast<double>(level.time); }, share));
    measures.push_back(run.measure(
        [](const trace::Level& level) { return static_cast<double>(level.allocations); }, share));
  }
  const std::vector<uint64_t> last_allocations = run.last_allocations();
  const uint64_t last_quarter =
      last.allocations - (last.allocations - active.front().end.allocations) / 4;

  for (const std::vector<size_t>& group : sites_by_own_frames(profile, memory)) {
    // The loading of a model rises steadily too, but the work then goes on without it.
    if (std::ranges::none_of(group,
                             [&](size_t site) { return last_allocations[site] >= last_quarter; })) {
      continue;
    }
    for (const auto& [floors, most_before, starts, latest_high] : measures) {
      Floors sum{};
      uint64_t earlier_high = 0;  // a saw, or a cache that is nearly full, stays near it
      for (const size_t site : group) earlier_high += most_before[site];
      for (const size_t site : group)
        std::ranges::transform(sum, floors[site], sum.begin(), std::plus());
      const size_t from = sum[3] > sum[2] ? 3 : 4;
      const Nanoseconds time = starts[7] - starts[from];
      if (!rises_steadily(sum) || sum.back() <= earlier_high + earlier_high / 4 ||
          time < shortest_run / 4)
        continue;
      for (const size_t site : group) {
        const uint64_t risen = minus_or_zero(floors[site][7], floors[site][from]);
        const double per_minute =
            static_cast<double>(risen) * 60 * second / static_cast<double>(time);
        if (risen > 0)
          memory.sites[site].growth = {static_cast<uint64_t>(std::min(per_minute, 0x1p56)), 1};
      }
      memory.grew_until = last.time;
      memory.latest_high = std::max(memory.latest_high, latest_high);
      break;
    }
  }
}

}  // namespace vramshim::report
