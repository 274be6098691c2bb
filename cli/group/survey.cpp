#include "cli/group/survey.h"

#include <algorithm>

#include "cli/group/choice.h"
#include "tracker/group/control.h"

namespace vramshim {

Survey survey_groups(const GroupChoice& choice) {
  Survey survey;
  for (const GroupName& name : chosen_groups(choice)) {
    const auto note_absence = [&] {
      if (!choice.groups.empty()) survey.absent.push_back({name, not_running_message(name)});
    };
    try {
      const GroupFile file(name, GroupFile::Access::read);
      if (is_in_use(file)) {
        survey.running.push_back({name, view_group(file)});
      } else {
        note_absence();
      }
    } catch (const NoSuchGroup&) {
      note_absence();
    } catch (const std::exception& error) {
      survey.unreadable.push_back({name, error.what()});
    }
  }
  for (RunningGroup& group : survey.running) {
    for (DeviceView& device : group.devices) {
      std::ranges::sort(device.members, std::greater(), [](const MemberView& member) {
        return std::pair(member.reserved, member.pid);
      });
    }
  }
  return survey;
}

size_t spilled_by_members(const DeviceView& device) {
  size_t bytes = 0;
  for (const MemberView& member : device.members) bytes += member.totals.spilled;
  return bytes;
}

}  // namespace vramshim
