// The whole machine at one moment, as far as this user may see it, and the forms in which it is
// shown.
#pragma once

#include "cli/group/processes.h"
#include "cli/group/survey.h"

namespace vramshim {

// The sum of some processes on one device.
struct Holding {
  size_t processes = 0;
  size_t in_use = 0;
  size_t cached = 0;
  size_t spilled = 0;
  size_t peak_spilled = 0;  // the highest of any one
  uint64_t spills = 0;

  void add(const MemberView& process);
};

// A GPU, or one vendor's pinned memory.
struct MachineDevice {
  DeviceIdentity identity;     // a GPU's index is for the whole machine
  std::optional<size_t> used;  // by anyone, if its driver says
  Holding ours;

  std::optional<size_t> not_ours() const;
};

struct Machine {
  std::vector<Board> boards;
  Survey groups;
  std::vector<MachineDevice> devices;  // pinned memory last
  std::vector<ProcessView> processes;  // those chosen; by device, the largest first

  const MachineDevice& device(const DeviceIdentity& identity) const;
};

// Devices count every process that can be seen, whichever are chosen.
Machine survey_machine(const GroupChoice& choice);

bool is_same_device(const DeviceIdentity& one, const DeviceIdentity& other);

// Safe for a terminal. Only a command can take a line past 80 columns.
std::string machine_text(const Machine& machine);
std::string machine_json(const Machine& machine);
// `tallies` give the counters, and the series of users and devices that are not in use now.
std::string machine_metrics(const Machine& machine, const std::vector<Tally>& tallies,
                            bool with_devices);

}  // namespace vramshim
