#include "cli/report/text.h"

#include <algorithm>
#include <set>

#include "cli/report/range.h"
#include "cli/report/site_list.h"
#include "tracker/summary.h"

namespace vramshim::report {
namespace {

std::string held_phrase(const Held& held) {
  return fmt::format("{} in {}", format_size(held.bytes), counted(held.count, "allocation"));
}

std::string state_phrase(const Profile::Memory& memory, const Profile::Sample& sample) {
  std::string cap = sample.cap == unlimited ? "no cap" : "cap " + format_size(sample.cap);
  if (sample.overhead > 0)
    cap = fmt::format("{} of overhead, {}", format_size(sample.overhead), cap);
  if (sample.spilled > 0)
    cap = fmt::format("{} of that spilled, {}", format_size(sample.spilled), cap);
  if (!memory.suballocator.empty()) {
    return fmt::format("{}; {}", split_phrase(memory.suballocator, sample.split()), cap);
  }
  return fmt::format("{} live, {} cached or rounded up, {}", format_size(sample.live),
                     format_size(sample.cached), cap);
}

std::string request_phrase(const Profile::Failure& failure, bool is_piece) {
  if (failure.asked == 0) return "memory for a module, a context or a graph";
  std::string kind = kind_names[static_cast<size_t>(failure.kind)];
  std::ranges::replace(kind, '_', ' ');
  return format_size(failure.asked) +
         (failure.kind == Kind::device || is_piece ? "" : " (" + kind + ")");
}

class TextReport {
 public:
  TextReport(const Profile& profile, const Style& style)
      : profile_(profile),
        style_(style),
        worst_(profile.memories.empty() ? 0 : profile.memories.front().process),
        process_(profile.processes[worst_]),
        list_(profile, style, lines_) {}

  std::string render() {
    const size_t count = profile_.processes.size();
    lines_.add("{}", command_phrase(process_.command));
    lines_.add("{}{}, traced for {} from {}",
               count > 1 ? fmt::format("{} processes; the worst is ", count) : "",
               process_phrase(process_), format_duration(process_.duration),
               date_phrase(process_.start));
    if (process_.from > 0 || process_.to < process_.duration) {
      lines_.add("Only from {} to {}", at(process_.from), at(process_.to));
    }
    for (const std::string& note : profile_.notes) lines_.add("Note: {}", note);
    if (profile_.memories.empty()) {
      lines_.add("The trace holds no allocation.");
      return lines_.text();
    }
    if (count > 1) add_overview();
    for (const Profile::Memory& memory : profile_.memories) {
      if (memory.process == worst_ && has_news(memory)) add_memory(memory);
    }
    if (count > 1) {
      add_merged("all devices", profile_.devices);
      add_merged("pinned host memory", profile_.pinned);
    }
    return lines_.text();
  }

 private:
  using Figures = Profile::Figures;

  std::string at(Nanoseconds time) const { return time_phrase(process_.start, time); }

  // A framework pins a few bytes to read a result.
  bool is_trifle(const Figures& total) const {
    return total.at_peak.bytes < MiB && total.leaked.count + total.growth.count == 0 &&
           profile_.devices.total.at_peak.count > 0;
  }
  bool has_news(const Profile::Memory& memory) const {
    return !memory.device.is_host() || memory.refusals > 0 || !is_trifle(memory.total) ||
           style_.top == unlimited;
  }

  void add_overview() {
    std::vector<std::vector<std::string>> rows{
        {"", "", "", "peak", "cap", "refusals", "not freed"}};
    for (const Profile::Memory& memory : profile_.memories) {
      if (rows.size() > style_.top) break;
      const Profile::Process& process = profile_.processes[memory.process];
      rows.push_back({process.label, process.host, device_label(memory.device),
                      format_size(memory.peak.live), format_cap(memory.timeline.back().cap),
                      std::to_string(memory.refusals), format_size(memory.total.leaked.bytes)});
    }
    lines_.gap();
    lines_.add_table(rows, 3);
    const size_t rest = profile_.memories.size() - (rows.size() - 1);
    if (rest > 0) lines_.add("  and {} more (see --top)", rest);
  }

  void add_memory(const Profile::Memory& memory) {
    lines_.gap();
    lines_.add("== {}{}{} ==", profile_.processes.size() > 1 ? process_.label + ", " : "",
               device_label(memory.device),
               memory.device.name.empty() ? "" : ", " + memory.device.name);
    listed_.clear();
    if (memory.is_out_of_memory()) add_failures(memory);
    add_growth(memory.total, memory.sites, &memory);
    if (memory.total.at_peak.count > 0) add_peak(memory);
    if (memory.refusals > 0 && memory.has_recovered) add_failures(memory);
    add_spills(memory);
    add_phases(memory);
    add_rest(memory.total, memory.sites, process_.is_finished);
  }

  void add_peak(const Profile::Memory& memory) {
    lines_.gap();
    lines_.add("Peak at {}: {}", at(memory.peak.time), state_phrase(memory, memory.peak));
    if (memory.peak_pieces != memory.peak.pieces) {
      lines_.add("  at another time {}s took {}", piece_noun(memory.suballocator),
                 format_size(memory.peak_pieces));
    }
    if (memory.retries > 0) {
      lines_.add("  {} made room by emptying its cache, {}", memory.suballocator,
                 counted(memory.retries, "time"));
    }
    // A framework frees little between its peak and its failure.
    if (!memory.suballocator.empty() && memory.is_out_of_memory() &&
        memory.total.at_failure.bytes >= memory.peak.live / 20 * 19) {
      return;
    }
    add_holders("Held at the peak", memory.total, memory.sites, &Figures::at_peak);
  }

  void add_failures(const Profile::Memory& memory) {
    const auto& [first, last] = std::tie(memory.failures.front(), memory.failures.back());
    add_failure(
        memory, memory.has_recovered ? "Recovered from a refusal" : "Out of memory", last,
        memory.refusals > 1 ? fmt::format(", the last of {} refusals", memory.refusals) : "");
    if (last.allocations_after > 0) {
      lines_.add("  the program went on, and made {}",
                 counted(last.allocations_after, "more allocation"));
    }
    add_holders(memory.has_recovered ? "Held at that refusal" : "Held at the failure", memory.total,
                memory.sites, &Figures::at_failure);
    // A program that tries again at once repeats its refusal.
    if (first.site == last.site && first.asked == last.asked &&
        are_alike(memory.sites, &Figures::at_failure, &Figures::at_first_failure)) {
      return;
    }
    add_failure(memory, "First refusal", first, "");
    add_holders("Held at the first refusal", memory.total, memory.sites,
                &Figures::at_first_failure);
  }

  void add_failure(const Profile::Memory& memory, std::string_view title,
                   const Profile::Failure& failure, std::string_view more) {
    const auto shortage = profile_.shortage_at(memory, failure);
    const bool by_cap = failure.refuser == Refuser::cap;
    lines_.gap();
    lines_.add("{} at {}: {} refused {}{}", title, at(failure.when.time),
               by_cap                               ? "the cap"
               : failure.refuser == Refuser::driver ? "the driver"
                                                    : memory.suballocator,
               request_phrase(failure, shortage.has_value()), more);
    if (shortage) lines_.add("  {}", verdict_phrase(memory.suballocator, *shortage));
    lines_.add("  {}", state_phrase(memory, failure.when));
    const Profile::Sample& when = failure.when;
    if (failure.refuser == Refuser::driver && failure.not_ours) {
      lines_.add("  {} of the device was other processes', contexts' and modules'",
                 format_size(*failure.not_ours));
    } else if (by_cap && !shortage && failure.asked > when.cap) {
      lines_.add("  this one request is larger than the cap");
    } else if (by_cap && failure.by_peers > 0) {
      lines_.add("  {} of the cap went to others in its group", format_size(failure.by_peers));
    } else if (by_cap && !shortage && when.charged() < when.cap - failure.asked) {
      lines_.add("  the rest of the cap went to others in its group, or to the request's rounding");
    }
    list_.add_stack("  asked for by", failure.site);
  }

  void add_growth(const Figures& total, SiteList::Uses uses, const Profile::Memory* memory) {
    if (total.growth.count == 0) return;
    lines_.gap();
    lines_.add("Grew: {} a minute", format_size(total.growth.bytes));
    if (const auto full = memory != nullptr ? memory->full_at() : std::nullopt) {
      lines_.add("  at that rate the {} of {} is reached at {}",
                 memory->capacity() == memory->timeline.back().cap ? "cap" : "device's size",
                 format_size(memory->capacity()), at(*full));
    }
    list_.add_sites(uses, &Figures::growth);
  }

  void add_spills(const Profile::Memory& memory) {
    if (memory.peak_spilled == 0) return;
    lines_.gap();
    lines_.add("Spilled to host memory: at most {} at once, and {} in all",
               format_size(memory.peak_spilled), held_phrase(memory.total.spilled));
    list_.add_sites(memory.spill_sites, &Figures::spilled);
  }

  void add_phases(const Profile::Memory& memory) {
    if (memory.phases.empty()) return;
    std::vector<std::vector<std::string>> rows{{"", "peak", "times", "in all"}};
    for (const Profile::Phase& phase : memory.phases) {
      if (rows.size() > style_.top) break;
      rows.push_back({phase.name, format_size(phase.peak), std::to_string(phase.count),
                      format_duration(static_cast<Nanoseconds>(phase.time))});
    }
    lines_.gap();
    lines_.add("Phases:");
    lines_.add_table(rows, 1);
    const size_t rest = memory.phases.size() - (rows.size() - 1);
    if (rest > 0) lines_.add("  and {} more (see --top)", rest);
  }

  static bool are_alike(SiteList::Uses uses, SiteList::Figure left, SiteList::Figure right) {
    return std::ranges::all_of(uses, [&](const auto& use) { return use.*left == use.*right; });
  }

  void add_holders(const std::string& title, const Figures& total, SiteList::Uses uses,
                   SiteList::Figure figure) {
    if ((total.*figure).count == 0) return;
    for (const auto& [earlier, earlier_title] : listed_) {
      if (!are_alike(uses, figure, earlier)) continue;
      return lines_.add("{}: {}, as under \"{}\"", title, held_phrase(total.*figure),
                        earlier_title);
    }
    lines_.add("{}: {}", title, held_phrase(total.*figure));
    list_.add_sites(uses, figure);
    listed_.emplace_back(figure, title);
  }

  void add_rest(const Figures& total, SiteList::Uses uses, bool is_finished) {
    if (total.leaked.count + total.suppressed.count > 0) lines_.gap();
    add_holders(process_.to < process_.duration ? "Held at the end of the range"
                : is_finished                   ? "Leaked"
                              : "Not freed when the trace stopped, so perhaps no leak",
                total, uses, &Figures::leaked);
    if (total.abandoned.count > 0) {
      lines_.add("  of which {} went with a context, at a reset or at exit",
                 held_phrase(total.abandoned));
    }
    if (total.suppressed.count > 0)
      lines_.add("Suppressed: {} not freed", held_phrase(total.suppressed));
    add_most_often(uses);
    list_.add_libraries(uses);
  }

  // A call to the driver is slow. A sub-allocator's piece is not, and nor is a call made once.
  void add_most_often(SiteList::Uses all) {
    std::vector<Profile::SiteUse> uses(all.begin(), all.end());
    std::erase_if(uses, [&](const auto& use) { return is_piece(profile_.sites[use.site].role); });
    if (std::ranges::none_of(uses, [](const auto& use) { return use.allocated.count > 1; })) return;
    Held sum;
    for (const Profile::SiteUse& use : uses) sum += use.allocated;
    lines_.gap();
    lines_.add("Allocated most often: {} in all", counted(sum.count, "allocation"));
    list_.add_sites(uses, &Figures::allocated);
  }

  void add_merged(std::string_view what, const Profile::Merged& merged) {
    if (merged.total.at_peak.count == 0 || (&merged == &profile_.pinned && is_trifle(merged.total)))
      return;
    lines_.gap();
    lines_.add("== sum of {} processes, {} ==", profile_.processes.size(), what);
    listed_.clear();
    if (merged.total.at_failure.count > 0) {
      lines_.gap();
      add_holders("Held, each at its last refusal", merged.total, merged.sites,
                  &Figures::at_failure);
    }
    add_growth(merged.total, merged.sites, nullptr);
    lines_.gap();
    add_holders("Held, each at its peak", merged.total, merged.sites, &Figures::at_peak);
    add_rest(merged.total, merged.sites,
             std::ranges::all_of(profile_.processes, &Profile::Process::is_finished));
  }

  const Profile& profile_;
  const Style& style_;
  const size_t worst_;
  const Profile::Process& process_;
  Lines lines_;
  SiteList list_;
  std::vector<std::pair<SiteList::Figure, std::string>> listed_;  // in this section
};

}  // namespace

std::string render_text(const Profile& profile, const Style& style) {
  return TextReport(profile, style).render();
}

}  // namespace vramshim::report
