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
    passed.push_back(fmt::format("{} {} on {}, of {}, passes {} {}", format_size(bytes_of(*worst)),
                                 what, device_label(worst->device),
                                 profile.processes[worst->process].label, flag,
                                 format_size(limit)));
    lines.add("To blame for {}:", flag);
    list.add_sites(worst->sites, figure);
  };
  check("--max-peak", thresholds.peak, "at the peak", &Profile::Figures::at_peak, false);
  check("--max-leak", thresholds.leak, "not freed", &Profile::Figures::leaked, true);
  if (passed.empty()) return;
  write_whole(STDERR_FILENO, lines.text());
  throw CommandError(joined(passed, "; "), limit_passed_exit_code);
}

}  // namespace vramshim::report
