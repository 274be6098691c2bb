#include "cli/report/text.h"

#include <algorithm>

#include "cli/report/site_list.h"
#include "tracker/summary.h"

namespace vramshim::report {
namespace {

std::string held_phrase(const Profile::Held& held) {
  return fmt::format("{} in {}", format_size(held.bytes), counted(held.count, "allocation"));
}

std::string state_phrase(const Profile::Sample& sample) {
  return fmt::format("{} live, {} cached or rounded up, {}", format_size(sample.live),
                     format_size(sample.cached),
                     sample.cap == unlimited ? "no cap" : "cap " + format_size(sample.cap));
}

std::string request_phrase(const Profile::Failure& failure) {
  if (failure.asked == 0) return "memory for a module, a context or a graph";
  std::string kind = kind_names[static_cast<size_t>(failure.kind)];
  std::ranges::replace(kind, '_', ' ');
  return format_size(failure.asked) + (failure.kind == Kind::device ? "" : " (" + kind + ")");
}

class TextReport {
 public:
  TextReport(const Profile& profile, const Style& style)
      : profile_(profile), style_(style), list_(profile, style, lines_) {}

  std::string render() {
    const size_t worst = profile_.memories.empty() ? 0 : profile_.memories.front().process;
    const Profile::Process& process = profile_.processes[worst];
    const size_t count = profile_.processes.size();
    lines_.add("{}", command_phrase(process.command));
    lines_.add("{}{}, traced for {}",
               count > 1 ? fmt::format("{} processes; the worst is ", count) : "",
               process_phrase(process), format_duration(process.duration));
    for (const std::string& note : profile_.notes) lines_.add("Note: {}", note);
    if (profile_.memories.empty()) {
      lines_.add("The trace holds no allocation.");
      return lines_.text();
    }
    if (count > 1) add_overview();
    for (const Profile::Memory& memory : profile_.memories) {
      if (memory.process == worst) add_memory(memory);
    }
    if (count > 1) {
      add_merged("all devices", profile_.devices);
      add_merged("pinned host memory", profile_.pinned);
    }
    return lines_.text();
  }

 private:
  using Figures = Profile::Figures;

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
    const Profile::Process& process = profile_.processes[memory.process];
    lines_.gap();
    lines_.add("== {}{}{} ==", profile_.processes.size() > 1 ? process.label + ", " : "",
               device_label(memory.device),
               memory.device.name.empty() ? "" : ", " + memory.device.name);
    listed_.clear();
    if (memory.refusals > 0) add_failures(memory);
    if (memory.total.allocated.count == 0) return;

    lines_.gap();
    lines_.add("Peak at {}: {}", format_duration(memory.peak.time), state_phrase(memory.peak));
    add_holders("Held at the peak", memory.total, memory.sites, &Figures::at_peak);
    add_rest(memory.total, memory.sites, process.is_finished);
  }

  void add_failures(const Profile::Memory& memory) {
    const auto& [first, last] = std::tie(memory.failures.front(), memory.failures.back());
    add_failure(
        "Out of memory", last,
        memory.refusals > 1 ? fmt::format(", the last of {} refusals", memory.refusals) : "");
    // Frameworks recover from refusals, and some probe for them.
    if (const uint64_t later = memory.total.allocated.count - last.allocations_before) {
      lines_.add("  the program went on, and made {}", counted(later, "more allocation"));
    }
    add_holders("Held at the failure", memory.total, memory.sites, &Figures::at_failure);
    // A program that tries again at once repeats its refusal.
    if (first.site == last.site && first.asked == last.asked &&
        are_alike(memory.sites, &Figures::at_failure, &Figures::at_first_failure)) {
      return;
    }
    add_failure("First refusal", first, "");
    add_holders("Held at the first refusal", memory.total, memory.sites,
                &Figures::at_first_failure);
  }

  void add_failure(std::string_view title, const Profile::Failure& failure, std::string_view more) {
    lines_.gap();
    lines_.add("{} at {}: the {} refused {}{}", title, format_duration(failure.when.time),
               failure.by_cap ? "cap" : "driver", request_phrase(failure), more);
    lines_.add("  {}", state_phrase(failure.when));
    const Profile::Sample& when = failure.when;
    if (!failure.by_cap && failure.not_ours) {
      lines_.add("  {} of the device was other processes', contexts' and modules'",
                 format_size(*failure.not_ours));
    } else if (failure.by_cap && failure.asked > when.cap) {
      lines_.add("  this one request is larger than the cap");
    } else if (failure.by_cap && when.live + when.cached < when.cap - failure.asked) {
      lines_.add("  the rest of the cap went to others in its group, or to the request's rounding");
    }
    list_.add_stack("  asked for by", failure.site);
  }

  static bool are_alike(SiteList::Uses uses, SiteList::Figure left, SiteList::Figure right) {
    return std::ranges::all_of(uses, [&](const auto& use) { return use.*left == use.*right; });
  }

  void add_holders(const std::string& title, const Figures& total, SiteList::Uses uses,
                   SiteList::Figure figure) {
    if ((total.*figure).count == 0) return lines_.add("{}: nothing", title);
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
    lines_.gap();
    add_holders(is_finished ? "Leaked" : "Not freed when the trace stopped, so perhaps no leak",
                total, uses, &Figures::leaked);
    if (total.abandoned.count > 0) {
      lines_.add("  of which {} went with a context, at a reset or at exit",
                 held_phrase(total.abandoned));
    }
    lines_.gap();
    lines_.add("Allocated most often: {} in all", counted(total.allocated.count, "allocation"));
    list_.add_sites(uses, &Figures::allocated);
    lines_.gap();
    lines_.add("By library:");
    list_.add_libraries(uses);
  }

  void add_merged(std::string_view what, const Profile::Merged& merged) {
    if (merged.total.allocated.count == 0) return;
    lines_.gap();
    lines_.add("== sum of {} processes, {} ==", profile_.processes.size(), what);
    listed_.clear();
    if (merged.total.at_failure.count > 0) {
      lines_.gap();
      add_holders("Held, each at its failure", merged.total, merged.sites, &Figures::at_failure);
    }
    lines_.gap();
    add_holders("Held, each at its peak", merged.total, merged.sites, &Figures::at_peak);
    add_rest(merged.total, merged.sites,
             std::ranges::all_of(profile_.processes, &Profile::Process::is_finished));
  }

  const Profile& profile_;
  const Style& style_;
  Lines lines_;
  SiteList list_;
  std::vector<std::pair<SiteList::Figure, std::string>> listed_;  // in this section
};

}  // namespace

std::string render_text(const Profile& profile, const Style& style) {
  return TextReport(profile, style).render();
}

}  // namespace vramshim::report
