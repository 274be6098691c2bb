#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "cli/group/choice.h"
#include "cli/group/survey.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

std::string text_line(const std::string& text) { return printable(text) + "\n"; }

// `idle` has its column only if it is not empty.
std::string member_row(const auto& pid, std::string_view user, std::string_view rank,
                       std::string_view in_use, std::string_view idle, std::string_view cached,
                       std::string_view peak, const auto& refusals, std::string_view command) {
  return text_line(fmt::format("    {:>7} {:<8} {:>4} {:>9}{:>{}} {:>9} {:>9} {:>8}  {}", pid, user,
                               rank, in_use, idle, idle.empty() ? 0 : 10, cached, peak, refusals,
                               command));
}

std::string use_phrase(const DeviceView& view) {
  const std::string cap = view.cap == unlimited ? ", no cap" : " of " + format_size(view.cap);
  return fmt::format("{} in use{}{}; {} cached; peak {}; {}", format_size(view.in_use()),
                     view.sum->device.is_host() ? "" : cap,
                     view.reserved > view.cap ? " (over the cap)" : "", format_size(view.cached),
                     format_size(view.sum->ledger.peak_reserved()),
                     counted(view.sum->stats.refusals, "refusal"));
}

std::string device_text(const DeviceView& view, size_t most_members) {
  const DeviceIdentity& device = view.sum->device;
  std::string title = "  " + device_label(device);
  if (!device.is_host()) title += fmt::format(", {} ({})", device.name, device.uuid);
  std::string text = text_line(title) + text_line("    " + use_phrase(view));

  const bool has_idle = view.suballocator_idle > 0;
  if (has_idle) {
    text +=
        fmt::format("    {} of that use is idle in the programs' own caches, such as PyTorch's\n",
                    format_size(view.suballocator_idle));
  }

  const size_t shown = std::min(most_members, view.members.size());
  if (shown > 0) {
    text += member_row("PID", "USER", "RANK", "IN USE", has_idle ? "IDLE" : "", "CACHED", "PEAK",
                       "REFUSALS", "COMMAND");
  }
  for (const MemberView& member : std::span(view.members).first(shown)) {
    text += member_row(
        member.pid, user_name(member.user), member.rank ? std::to_string(*member.rank) : "-",
        format_size(member.in_use()), has_idle ? format_size(member.suballocator_idle) : "",
        format_size(member.totals.cached), format_size(member.peak_reserved), member.refusals,
        member.command);
  }
  if (shown < view.members.size()) {
    text += fmt::format("    and {} more; --once lists all\n", view.members.size() - shown);
  }
  return text;
}

}  // namespace

std::string survey_text(const Survey& survey, size_t most_members) {
  std::string text;
  for (const auto& [name, devices] : survey.running) {
    if (!text.empty()) text += "\n";
    text += text_line(
        fmt::format("{} ({})", name.name, name.is_shared() ? "shared" : user_name(name.owner)));
    if (devices.empty()) text += "  no GPU memory yet\n";
    for (const DeviceView& device : devices) text += device_text(device, most_members);
  }
  if (text.empty() && survey.unreadable.empty() && survey.absent.empty()) {
    return "No group is running. vramshim run --limit starts one.\n";
  }
  return text;
}

}  // namespace vramshim
