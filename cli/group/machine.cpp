#include "cli/group/machine.h"

#include <algorithm>

#include "cli/group/choice.h"
#include "cli/group/hardware.h"

namespace vramshim {
namespace {

// A group's file has the newest figures of its members. It also has those who are on no board of
// ours: in a container, of an older release, or another user's in a shared group.
// Returns which processes are members.
std::vector<bool> add_members(std::vector<ProcessView>& processes, const Survey& groups) {
  std::vector<bool> is_member(processes.size());
  for (const RunningGroup& group : groups.running) {
    for (const DeviceView& view : group.devices) {
      for (const MemberView& member : view.members) {
        auto found = std::ranges::find_if(processes, [&](const ProcessView& process) {
          return process.pid == member.pid && process.pid_namespace == member.pid_namespace &&
                 is_same_device(process.device, view.sum->device);
        });
        if (found == processes.end()) {
          found = processes.emplace(found);
          found->device = view.sum->device;
          found->pid_here = member.pid;
          found->command = member.command;
          found->group = group.name.name;
          found->cap = view.cap;
          // Whoever may write a group's file may put any user there.
          found->user = group.name.is_shared() ? member.user : group.name.owner;
          is_member.push_back(true);
        }
        MemberView figures = member;
        figures.user = found->user;
        figures.command = found->command;
        static_cast<MemberView&>(*found) = figures;
        is_member[found - processes.begin()] = true;
      }
    }
  }
  return is_member;
}

// A GPU that its driver does not list gets the next number.
std::vector<MachineDevice> list_devices(const Machine& machine) {
  std::vector<MachineDevice> devices;
  for (const Gpu& gpu : find_gpus()) devices.push_back({gpu.identity, gpu.used_bytes, {}});
  std::vector<DeviceIdentity> in_use;
  in_use.reserve(machine.processes.size());
  for (const ProcessView& process : machine.processes) in_use.push_back(process.device);
  for (const RunningGroup& group : machine.groups.running) {
    for (const DeviceView& view : group.devices) in_use.push_back(view.sum->device);
  }
  std::ranges::sort(in_use, {}, [](const DeviceIdentity& device) {
    return std::tuple(device.is_host(), device.api, device.index, device.uuid);
  });
  for (const DeviceIdentity& identity : in_use) {
    const auto known = std::ranges::find_if(devices, [&](const MachineDevice& device) {
      return is_same_device(device.identity, identity);
    });
    if (known == devices.end()) {
      devices.push_back({identity, std::nullopt, {}});
    } else if (known->identity.name.empty()) {
      known->identity.name = identity.name;
    }
  }
  for (int next = 0; MachineDevice & device : devices) {
    DeviceIdentity& identity = device.identity;
    if (identity.is_host()) break;
    const bool is_numbered_by_driver = device.used && identity.api == "cuda";
    if (!is_numbered_by_driver) identity.index = next;
    next = identity.index + 1;
  }
  return devices;
}

}  // namespace

void Holding::add(const MemberView& process) {
  ++processes;
  in_use += process.in_use();
  cached += process.totals.cached;
  spilled += process.totals.spilled;
  peak_spilled = std::max<size_t>(peak_spilled, process.totals.peak_spilled);
  spills += process.totals.spills;
}

std::optional<size_t> MachineDevice::not_ours() const {
  if (!used) return std::nullopt;
  return minus_or_zero(*used, ours.in_use + ours.cached);
}

bool is_same_device(const DeviceIdentity& one, const DeviceIdentity& other) {
  return one.api == other.api && one.uuid == other.uuid;
}

const MachineDevice& Machine::device(const DeviceIdentity& identity) const {
  return *std::ranges::find_if(devices, [&](const MachineDevice& known) {
    return is_same_device(known.identity, identity);
  });
}

Machine survey_machine(const GroupChoice& choice) {
  const std::optional<uid_t> user = chosen_user(choice);
  Machine machine{.boards = attach_visible_boards(), .groups = {}, .devices = {}, .processes = {}};
  machine.processes = view_processes(machine.boards);
  machine.groups = survey_groups(choice);
  const std::vector<bool> is_member = add_members(machine.processes, machine.groups);
  machine.devices = list_devices(machine);

  std::vector<ProcessView> chosen;
  for (size_t i = 0; i < machine.processes.size(); ++i) {
    const ProcessView& process = machine.processes[i];
    machine.devices[&machine.device(process.device) - machine.devices.data()].ours.add(process);
    if (is_member[i] || (choice.groups.empty() && (!user || process.user == user))) {
      chosen.push_back(process);
    }
  }
  std::ranges::sort(chosen, {}, [&](const ProcessView& process) {
    return std::tuple(&machine.device(process.device), ~process.reserved, process.pid_here);
  });
  machine.processes = chosen;
  return machine;
}

}  // namespace vramshim
