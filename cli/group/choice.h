// From what the user typed to the groups that it means.
#pragma once

#include <memory>

#include "cli/group/commands.h"
#include "tracker/account.h"
#include "tracker/group/file.h"

namespace vramshim {

// Nothing stands for every user. Throws a CommandError.
std::optional<uid_t> chosen_user(const GroupChoice& choice);

// Sorted, each once. Those that the user named may not exist.
std::vector<GroupName> chosen_groups(const GroupChoice& choice);

// The one group chosen, which must be in use. Throws a CommandError.
std::unique_ptr<GroupFile> open_running_group(const GroupChoice& choice);

std::string not_running_message(const GroupName& name);

// The login name, or the number if there is none.
std::string user_name(uid_t user);

// By the policy as this command first read it; `unlimited` if that has no cap, or has a mistake.
size_t policy_cap(uid_t user, const DeviceIdentity& device);

}  // namespace vramshim
