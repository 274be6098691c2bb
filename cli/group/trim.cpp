#include <fmt/core.h>

#include <map>

#include "cli/command.h"
#include "cli/group/choice.h"
#include "cli/group/survey.h"
#include "tracker/group/control.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

constexpr Nanoseconds trim_patience = 2 * second;

std::string silent_phrase(const std::vector<int>& silent, const std::vector<DeviceView>& devices) {
  std::map<int, std::string> commands;
  for (const DeviceView& view : devices) {
    for (const MemberView& member : view.members) commands[member.pid] = member.command;
  }
  std::string list;
  for (const int pid : silent) {
    list += fmt::format("{}PID {} ({})", list.empty() ? "" : ", ", pid, commands[pid]);
  }
  return list;
}

}  // namespace

void trim_caches(const GroupChoice& choice) {
  const auto file = open_running_group(choice);
  const std::vector<DeviceView> before = view_group(*file);
  const std::vector<int> silent = trim_group(*file, trim_patience);

  const auto key = [](const DeviceView& view) {
    return view.sum->device.api + view.sum->device.uuid;
  };
  std::map<std::string, size_t> cached_before;
  for (const DeviceView& view : before) cached_before[key(view)] = view.cached;
  for (const DeviceView& view : view_group(*file)) {
    const size_t returned = minus_or_zero(cached_before[key(view)], view.cached);
    fmt::print("{}: {} given back, {} still cached\n", printable(device_label(view.sum->device)),
               format_size(returned), format_size(view.cached));
  }
  if (before.empty()) fmt::print("The group has no GPU memory yet.\n");
  if (silent.empty()) return;
  throw CommandError(
      fmt::format("no answer within {} from {}: stopped, or waiting for a busy device",
                  format_duration(trim_patience), silent_phrase(silent, before)),
      1);
}

}  // namespace vramshim
