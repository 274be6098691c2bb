#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/knobs.h"
#include "cli/command.h"
#include "cli/group/choice.h"
#include "cli/group/survey.h"
#include "tracker/group/control.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

std::optional<Amount> parse_cap(const std::string& size) {
  Knobs knobs;
  const KnobSpec& knob = knob_named("LIMIT");
  if (parse_millibytes(size)) {
    throw CommandError(fmt::format("'{:.200}' is not a cap: {}", size, knob.advice(size)));
  }
  if (size.find('=') != std::string::npos || !knob.parse(unwrapped(size), knobs)) {
    throw CommandError(
        fmt::format("'{:.200}' is not a cap: give a size (8GiB), a share (50%) or none; --device "
                    "picks a device",
                    size));
  }
  // In the knob 0 means none, but whoever types it here may mean the opposite.
  if (parse_size(size) == 0U)
    throw CommandError("0 is no cap: give none to lift it, or 1MiB to stop growth");
  return knobs.limit.everywhere;
}

std::string bare_uuid(std::string_view uuid) {
  const std::string text = lowercase(unwrapped(uuid));
  return text.starts_with("gpu-") ? text.substr(4) : text;
}

// Members may each see a different device as their device 0.
std::string find_uuid(const GroupFile& file, const std::string& typed) {
  const auto index = typed.size() < 4 ? parse_count(typed) : std::nullopt;
  const std::string start = bare_uuid(typed);
  std::vector<std::string> matches;
  std::string known;
  for (const DeviceView& view : view_group(file)) {
    const DeviceIdentity& device = view.sum->device;
    if (device.is_host()) continue;
    known += fmt::format("{}{} ({})", known.empty() ? "" : ", ", device.index, device.uuid);
    if (index ? device.index == index
              : !start.empty() && bare_uuid(device.uuid).starts_with(start)) {
      matches.push_back(device.uuid);
    }
  }
  if (matches.size() == 1) return matches.front();
  throw CommandError(fmt::format("group '{}' has {} device '{}': it uses {}", file.name().name,
                                 matches.empty() ? "no" : "more than one", typed,
                                 known.empty() ? "none yet" : known),
                     1);
}

std::string change_phrase(const DeviceView& before, const DeviceView& after) {
  std::string text =
      fmt::format("{}: cap {}, was {}; {} in use", device_label(after.sum->device),
                  format_cap(after.cap), format_cap(before.cap), format_size(after.in_use()));
  if (after.in_use() > after.cap) text += ", so allocations are refused until enough is freed";
  if (const size_t total = after.sum->device.total_bytes;
      after.cap != unlimited && after.cap > total) {
    text +=
        fmt::format("; the device has only {}, so this does not limit its use", format_size(total));
  }
  return text;
}

// For each member's user whose own cap is lower than the group's.
std::string policy_phrases(const DeviceView& view) {
  std::set<uid_t> users;
  for (const MemberView& member : view.members) users.insert(member.user);
  std::string text;
  for (const uid_t user : users) {
    const size_t cap = policy_cap(user, view.sum->device);
    if (cap >= view.cap) continue;
    text += fmt::format("; the policy's {} for user {} still applies", format_size(cap),
                        user_name(user));
  }
  return text;
}

}  // namespace

void set_limit(const GroupChoice& choice, const std::string& size,
               const std::optional<std::string>& device) {
  const std::optional<Amount> cap = parse_cap(size);
  const auto file = open_running_group(choice);
  const std::string uuid = device ? find_uuid(*file, *device) : "";
  const std::vector<DeviceView> before = view_group(*file);
  if (!change_cap(*file, cap, uuid)) {
    throw CommandError(fmt::format("group '{}' no longer has that device", file->name().name), 1);
  }

  std::string text;
  for (const DeviceView& after : view_group(*file)) {
    const DeviceIdentity& changed = after.sum->device;
    if (changed.is_host() || (device && changed.uuid != uuid)) continue;
    const auto old = std::ranges::find(
        before, changed.uuid, [](const DeviceView& view) { return view.sum->device.uuid; });
    text += printable(change_phrase(old == before.end() ? after : *old, after) +
                      policy_phrases(after)) +
            "\n";
  }
  std::fputs(text.empty() ? "The cap is changed. The group has no GPU memory yet.\n" : text.c_str(),
             stdout);
}

}  // namespace vramshim
