// The chosen groups at one moment, and the forms in which they are shown.
#pragma once

#include "cli/group/commands.h"
#include "tracker/group/view.h"

namespace vramshim {

struct RunningGroup {
  GroupName name;
  std::vector<DeviceView> devices;
};

struct GroupProblem {
  GroupName name;
  std::string message;
};

struct Survey {
  std::vector<RunningGroup> running;
  std::vector<GroupProblem> unreadable;
  std::vector<GroupProblem> absent;  // asked for by name, but unknown or idle
};

Survey survey_groups(const GroupChoice& choice);

// The device's own sum has what the dead never freed, too.
size_t spilled_by_members(const DeviceView& device);

// Each group in detail, with its largest member first. Safe for a terminal.
std::string survey_text(const Survey& survey);
std::string survey_metrics(const Survey& survey);

}  // namespace vramshim
