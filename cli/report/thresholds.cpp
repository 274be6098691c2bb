#include "cli/report/thresholds.h"

#include <unistd.h>

#include "cli/command.h"
#include "cli/report/site_list.h"
#include "tracker/summary.h"

namespace vramshim::report {

size_t read_size_limit(std::string_view flag, const std::optional<std::string>& given) {
  if (!given) return unlimited;
  if (const auto bytes = parse_size(*given)) return *bytes;
  throw CommandError(fmt::format(
      "{} '{:.200}' is not valid: give a size, such as 0, 512MiB or 8GiB", flag, *given));
}

void require_whole_run(std::string_view flag, const Profile& profile) {
  const auto refuse = [&](const Profile::Process& process, std::string_view why) {
    return CommandError(fmt::format("{} cannot be confirmed: '{}' {}", flag, process.path, why),
                        limit_passed_exit_code);
  };
  for (const Profile::Memory& memory : profile.memories) {
    const Profile::Process& process = profile.processes[memory.process];
    if (memory.is_out_of_memory() && process.exit_status != 0) {
      throw refuse(process, "ran out of memory, and so needs more than its peak");
    }
  }
  for (const Profile::Process& process : profile.processes) {
    if (process.lacks_events) throw refuse(process, "ends before its program did");
  }
}

void enforce(const Thresholds& thresholds, const Profile& profile, const Style& style) {
  Lines lines;
  SiteList list(profile, style, lines);
  std::vector<std::string> passed;
  const auto check = [&](std::string_view flag, size_t limit, std::string_view what,
                         SiteList::Figure figure, bool counts_pinned) {
    const auto bytes_of = [&](const Profile::Memory& memory) {
      return memory.device.is_host() && !counts_pinned ? 0 : (memory.total.*figure).bytes;
    };
    const auto worst = std::ranges::max_element(profile.memories, {}, bytes_of);
    if (worst == profile.memories.end() || bytes_of(*worst) <= limit) return;
    passed.push_back(fmt::format("{} {} on {}, of {}, exceeds {} {}", format_size(bytes_of(*worst)),
                                 what, device_label(worst->device),
                                 profile.processes[worst->process].label, flag,
                                 format_size(limit)));
    lines.add("To blame for {}:", flag);
    list.add_sites(worst->sites, figure);
  };
  check("--max-peak", thresholds.peak, "at the peak", &Profile::Figures::at_peak, false);
  check("--max-leak", thresholds.leak, "not freed", &Profile::Figures::leaked, true);
  if (passed.empty()) {
    if (thresholds.peak != unlimited) require_whole_run("--max-peak", profile);
    if (thresholds.leak != unlimited) require_whole_run("--max-leak", profile);
    return;
  }
  write_whole(STDERR_FILENO, lines.text());
  throw CommandError(joined(passed, "; "), limit_passed_exit_code);
}

}  // namespace vramshim::report
