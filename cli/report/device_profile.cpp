#include "cli/report/device_profile.h"

#include "cli/progress.h"
#include "cli/report/growth.h"

namespace vramshim::report {
namespace {

constexpr uint32_t no_use = UINT32_MAX;

// Other threads run on for a moment after a fatal refusal, and a handler may allocate on its way
// out. So only a good exit, or the refused thread's going on, shows that the program recovered.
bool has_recovered(const trace::Failure& failure, const trace::Level& end,
                   std::optional<int> status) {
  constexpr uint64_t most_grants_while_ending = 100;
  if (end.allocations == failure.when.allocations) return false;
  const bool went_on_with_less =
      failure.later_grants >= 10 && failure.largest_later_grant >= failure.asked / 4;
  return status == 0 || went_on_with_less || failure.later_grants > most_grants_while_ending ||
         (failure.later_grants > 0 && failure.largest_later_grant >= failure.asked);
}

class MemoryMaker {
 public:
  MemoryMaker(trace::DeviceHistory& history, const trace::Tables& tables, Sites& sites)
      : history_(history), summary_(history.summary()), tables_(tables), sites_(sites) {
    const std::vector<Held>& baseline = history.baseline();
    for (uint32_t stack = 0; stack < baseline.size(); ++stack) {
      if (baseline[stack].count > 0)
        start_.push_back({.stack = stack, .allocated = baseline[stack]});
    }
    name_stacks();
  }

  Profile::Memory memory;

  void add_figures(bool with_moments) {
    const auto highest = std::ranges::max_element(
        summary_.spans, {}, [](const trace::Span& span) { return span.high.live(); });
    const std::vector<trace::Failure>& failures = summary_.failures;
    uint64_t refusals = 0;
    apply(start_, false);
    for (const trace::Span& span : summary_.spans) {
      apply(span.rise, true);
      if (with_moments) add_moment(span.high);
      if (&span == &*highest) {
        memory.peak = sample_of(span.high);
        note_held(&Profile::Figures::at_peak);
      }
      apply(span.fall, true);
      if (with_moments) add_moment(span.end);
      const auto ends_at = [&](const trace::Failure& failure) {
        return failure.lies_in(span, refusals);
      };
      if (!failures.empty() && ends_at(failures.front()))
        note_held(&Profile::Figures::at_first_failure);
      if (!failures.empty() && ends_at(failures.back())) note_held(&Profile::Figures::at_failure);
      refusals = span.end.refusals;
      memory.peak_pieces = std::max(memory.peak_pieces, span.most_pieces);
      changed_.clear();
    }
    note_held(&Profile::Figures::leaked);
    for (Profile::SiteUse& use : memory.sites) use.leaked += use.abandoned;
  }

  void add_failures(std::optional<int> status) {
    const trace::Level& end = history_.level();
    for (const trace::Failure& failure : summary_.failures) {
      memory.failures.push_back({.when = sample_of(failure.when),
                                 .asked = failure.asked,
                                 .kind = failure.kind,
                                 .site = sites_.of_stack(failure.stack),
                                 .allocations_after = end.allocations - failure.when.allocations,
                                 .refuser = failure.refuser,
                                 .not_ours = failure.not_ours,
                                 .by_peers = failure.by_peers});
      note_owner(failure.stack);
    }
    memory.retries = end.retries - history_.first_level().retries;
    if (summary_.failures.empty()) return;
    memory.refusals = end.refusals - history_.first_level().refusals;
    memory.has_recovered = has_recovered(summary_.failures.back(), end, status);
  }

  void add_spills() {
    memory.peak_spilled = summary_.spills.peak;
    std::map<uint32_t, Held> by_site;
    for (const auto& [stack, held] : summary_.spills.by_stack)
      by_site[sites_.of_stack(stack)] += held;
    for (const auto& [site, held] : by_site) {
      Profile::SiteUse& use = memory.spill_sites.emplace_back();
      use.site = site;
      use.spilled = held;
      memory.total.spilled += held;
    }
    std::ranges::sort(memory.spill_sites, {}, [](const Profile::SiteUse& use) {
      return std::pair(~use.spilled.bytes, use.site);
    });
  }

  void add_growth(const Profile& profile, Nanoseconds end) {
    find_growth(profile, summary_.spans, start_, use_by_stack_, end, memory);
  }

 private:
  void note_owner(uint32_t stack) {
    if (memory.suballocator.empty()) memory.suballocator = tables_.stacks[stack].owner;
  }

  void name_stacks() {
    use_by_stack_.assign(tables_.stacks.size(), no_use);
    std::vector<bool> is_used(tables_.stacks.size());
    const auto mark = [&](const std::vector<trace::Change>& changes) {
      for (const trace::Change& change : changes) is_used[change.stack] = true;
    };
    mark(start_);
    for (const trace::Span& span : summary_.spans) mark(span.rise), mark(span.fall);

    std::unordered_map<uint32_t, uint32_t> use_by_site;
    Progress progress("naming sites", is_used.size());
    for (uint32_t stack = 0; stack < is_used.size(); ++stack) {
      if (!is_used[stack]) continue;
      note_owner(stack);
      if (tables_.stacks[stack].role == Role::segment) continue;
      const auto [entry, is_new] =
          use_by_site.try_emplace(sites_.of_stack(stack), memory.sites.size());
      if (is_new) memory.sites.emplace_back().site = entry->first;
      use_by_stack_[stack] = entry->second;
      progress.update(stack);
    }
    held_.resize(memory.sites.size());
  }

  void apply(const std::vector<trace::Change>& changes, bool is_in_range) {
    for (const trace::Change& change : changes) {
      const uint32_t index = use_by_stack_[change.stack];
      if (index == no_use) continue;
      Profile::SiteUse& use = memory.sites[index];
      (held_[index] += change.allocated) -= change.freed;
      if (is_in_range) use.allocated += change.allocated;
      use.abandoned += change.abandoned;
      changed_.push_back({use.site, change.allocated, change.freed});
    }
  }

  void note_held(Held Profile::Figures::* figure) {
    for (size_t index = 0; index < held_.size(); ++index)
      memory.sites[index].*figure = held_[index];
  }

  void add_moment(const trace::Level& level) {
    memory.moments.push_back({level.time, level.live(), std::exchange(changed_, {})});
  }

  trace::DeviceHistory& history_;
  const trace::DeviceSummary& summary_;
  const trace::Tables& tables_;
  Sites& sites_;
  std::vector<trace::Change> start_;          // what was held when the range began
  std::vector<uint32_t> use_by_stack_;        // into `memory.sites`
  std::vector<Held> held_;                    // like that
  std::vector<Profile::SiteChange> changed_;  // since the last moment
};

}  // namespace

std::optional<Profile::Memory> memory_of(Tally& tally, size_t device, const trace::Tables& tables,
                                         const Profile& profile, Sites& sites, bool with_moments) {
  MemoryMaker maker(tally.history.device(device), tables, sites);
  Profile::Memory& memory = maker.memory;
  memory.device = tables.devices[device];
  maker.add_failures(tally.exit_status);
  if (memory.sites.empty() && memory.refusals == 0) return std::nullopt;
  maker.add_figures(with_moments);
  maker.add_spills();
  maker.add_growth(profile, tally.end());
  memory.timeline = tally.timeline(device);
  if (memory.timeline.empty()) memory.timeline.push_back(memory.peak);
  for (const auto& [name, total] : tally.history.phases(tally.end())) {
    if (device >= total.peaks.size() || total.peaks[device] == 0) continue;
    memory.phases.push_back(
        {tables.phase_names[name], total.count, total.time, total.peaks[device]});
  }
  std::ranges::sort(memory.phases, {}, [](const Profile::Phase& phase) {
    return std::tuple(~phase.peak, phase.time, std::string_view(phase.name));
  });
  return std::move(memory);
}

}  // namespace vramshim::report
