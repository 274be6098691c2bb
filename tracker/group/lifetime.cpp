#include "tracker/group/lifetime.h"

#include <unistd.h>

namespace vramshim {
namespace {

std::unique_ptr<GroupFile> open_and_pin(const GroupName& name, GroupFile::Access access) {
  // Again only if the file was removed between these two steps.
  for (;;) {
    auto file = std::make_unique<GroupFile>(name, access);
    if (file->pin()) return file;
  }
}

}  // namespace

void sweep_groups() {
  remove_drafts();
  std::vector<GroupName> groups = private_groups();
  groups.push_back(GroupName::of_user(geteuid()));
  for (const GroupName& group : groups) {
    try {
      if (group.owner == geteuid())
        GroupFile(group, GroupFile::Access::write).remove_if_abandoned();
    } catch (const GroupError&) {  // NOLINT(bugprone-empty-catch): another version may be using it
    }
  }
}

std::unique_ptr<GroupFile> enter_group(const GroupName& name, GroupFile::Access access) {
  if (name.is_shared()) return std::make_unique<GroupFile>(name, access);
  try {
    auto file = open_and_pin(name, access);
    if (file->was_made_here()) sweep_groups();
    return file;
  } catch (const GroupUnavailable&) {
    sweep_groups();  // what was left behind may be what fills the folder
    return open_and_pin(name, access);
  }
}

void leave_group(GroupFile& file) noexcept {
  try {
    if (file.unpin()) sweep_groups();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a later sweep will do it
  }
}

}  // namespace vramshim
