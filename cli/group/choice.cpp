#include "cli/group/choice.h"

#include <fmt/core.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/knobs.h"
#include "base/policy/user_policy.h"
#include "base/wording.h"
#include "cli/command.h"
#include "tracker/group/control.h"
#include "tracker/group/view.h"

namespace vramshim {
namespace {

std::string group_as_the_knob_reads_it(const std::string& typed) {
  Knobs knobs;
  const KnobSpec& knob = knob_named("GROUP");
  if (!knob.parse(unwrapped(typed), knobs) || knobs.group.empty()) {
    throw CommandError(fmt::format("'{:.200}' is not the name or path of a group", typed));
  }
  return knobs.group;
}

std::vector<GroupName> groups_of(std::optional<uid_t> user) {
  std::vector<GroupName> groups = private_groups();
  std::erase_if(groups, [&](const GroupName& group) { return user && group.owner != user; });
  return groups;
}

bool is_running(const GroupName& name) {
  try {
    return is_in_use(GroupFile(name, GroupFile::Access::read));
  } catch (const GroupError&) {
    return false;
  }
}

}  // namespace

std::optional<uid_t> chosen_user(const GroupChoice& choice) {
  if (!choice.user) return geteuid() == 0 ? std::nullopt : std::optional(geteuid());
  const std::string typed(unwrapped(*choice.user));
  const passwd* entry = getpwnam(typed.c_str());
  const auto number = parse_count(typed);
  if (entry == nullptr && !number) throw CommandError(fmt::format("there is no user '{}'", typed));
  const uid_t user = entry != nullptr ? entry->pw_uid : *number;
  if (user != geteuid() && geteuid() != 0) {
    throw CommandError("only root can use --user for another user's processes and groups");
  }
  return user;
}

std::string user_name(uid_t user) {
  const passwd* entry = getpwuid(user);
  return entry != nullptr ? entry->pw_name : std::to_string(user);
}

size_t policy_cap(uid_t user, const DeviceIdentity& device) {
  static const std::vector<PolicyFile> files = read_policy_files();
  const UserPolicy policy = policy_for_user(files, user);
  return device.is_host() || !policy.mistakes.empty() ? unlimited : policy.cap(device.total_bytes);
}

std::vector<GroupName> chosen_groups(const GroupChoice& choice) {
  const auto user = chosen_user(choice);
  const std::vector<GroupName> visible = groups_of(user);
  std::vector<GroupName> chosen = choice.groups.empty() ? visible : std::vector<GroupName>();
  for (const std::string& typed : choice.groups) {
    const std::string name = group_as_the_knob_reads_it(typed);
    const size_t before = chosen.size();
    for (const GroupName& group : visible) {
      if (group.name == name && is_running(group)) chosen.push_back(group);
    }
    if (chosen.size() == before) chosen.push_back({name, user.value_or(geteuid())});
  }
  const auto key = [](const GroupName& group) { return std::pair(group.owner, group.name); };
  std::ranges::sort(chosen, {}, key);
  chosen.erase(std::ranges::unique(chosen, {}, key).begin(), chosen.end());
  return chosen;
}

std::string not_running_message(const GroupName& name) {
  std::error_code ignored;
  if (std::filesystem::exists(name.path(), ignored)) {
    return fmt::format("group '{}' is idle: no process is in it", name.name);
  }
  return fmt::format("there is no group '{}'; vramshim top lists the running ones", name.name);
}

std::unique_ptr<GroupFile> open_running_group(const GroupChoice& choice) {
  // Root may look at anyone's group by its name, but changes one only by naming its owner.
  const GroupName name{group_as_the_knob_reads_it(choice.groups.front()),
                       chosen_user(choice).value_or(geteuid())};
  std::vector<std::string> others;
  for (const GroupName& other : chosen_groups(choice)) {
    if (other.owner != name.owner) others.push_back(user_name(other.owner));
  }
  try {
    auto file = std::make_unique<GroupFile>(name, GroupFile::Access::write);
    if (is_in_use(*file)) {
      if (!others.empty()) {
        tell_user(fmt::format("this is your own group '{}'; add --user for that of {}", name.name,
                              joined(others, " or of ")));
      }
      return file;
    }
  } catch (const NoSuchGroup&) {  // NOLINT(bugprone-empty-catch): explained below
  }
  if (others.empty()) throw CommandError(not_running_message(name), 1);
  const std::string owners =
      others.size() == 1 ? fmt::format("group '{}' belongs to {}", name.name, others.front())
                         : fmt::format("{} users have a group '{}'", others.size(), name.name);
  throw CommandError(fmt::format("{}: add --user {}", owners, joined(others, " or --user ")), 1);
}

}  // namespace vramshim
