#include <fmt/core.h>

#include "base/text.h"
#include "base/wording.h"
#include "cli/group/choice.h"
#include "cli/group/columns.h"
#include "cli/group/survey.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

std::string text_line(const std::string& text) { return printable(text) + "\n"; }

std::string use_phrase(const DeviceView& view) {
  const std::string cap = view.cap == unlimited ? ", no cap" : " of " + format_size(view.cap);
  return fmt::format("{} in use{}; {} cached; peak {}; {}", format_size(view.in_use()),
                     view.sum->device.is_host() ? "" : cap, format_size(view.cached),
                     format_size(view.sum->ledger.peak_reserved()),
                     counted(view.sum->stats.refusals, "refusal"));
}

std::string members_text(const DeviceView& view) {
  // These two have a column only if there is something to show.
  const bool has_unused = view.suballocator_idle > 0;
  const bool has_spilled = view.sum->totals().spills > 0;
  const auto row = [&](const auto& pid, const std::string& user, const auto& rank,
                       const auto& in_use, const auto& unused, const auto& cached,
                       const auto& spilled, const auto& peak, const auto& refusals,
                       const std::string& command) {
    return text_line(
        fmt::format("{:>7} {} {:>4} {:>9}{} {:>9}{} {:>9} {:>8}  {}", pid, padded(user, 8), rank,
                    in_use, has_unused ? fmt::format(" {:>9}", unused) : "", cached,
                    has_spilled ? fmt::format(" {:>9}", spilled) : "", peak, refusals, command));
  };
  std::string text = row("PID", "USER", "RANK", "IN USE", "UNUSED", "CACHED", "SPILLED", "PEAK",
                         "REFUSALS", "COMMAND");
  for (const MemberView& member : view.members) {
    text +=
        row(member.pid, user_name(member.user), member.rank ? std::to_string(*member.rank) : "-",
            format_size(member.in_use()), format_size(member.suballocator_idle),
            format_size(member.totals.cached), format_size(member.totals.spilled),
            format_size(member.peak_reserved), member.refusals, without_folder(member.command));
  }
  return view.members.empty() ? "" : text;
}

std::string device_text(const DeviceView& view) {
  const DeviceIdentity& device = view.sum->device;
  std::string text =
      text_line("  " + device_label(device) + (device.is_host() ? "" : ", " + device.name));
  if (!device.is_host()) text += text_line("    " + device.uuid);
  text += text_line("    " + use_phrase(view));
  if (view.reserved > view.cap) text += "    That is over the cap\n";
  if (view.suballocator_idle > 0) {
    text +=
        fmt::format("    {} of that use is idle in the programs' own caches, such as PyTorch's\n",
                    format_size(view.suballocator_idle));
  }
  return text + members_text(view);
}

}  // namespace

std::string survey_text(const Survey& survey) {
  std::string text;
  for (const auto& [name, devices] : survey.running) {
    if (!text.empty()) text += "\n";
    text += text_line(
        fmt::format("{} ({})", name.name, name.is_shared() ? "shared" : user_name(name.owner)));
    if (devices.empty()) text += "  no GPU memory yet\n";
    for (const DeviceView& device : devices) text += device_text(device);
  }
  return text;
}

}  // namespace vramshim
