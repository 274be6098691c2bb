// Users and Unix groups, as the system's databases know them.
#pragma once

#include <sys/types.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace vramshim {

// A database, such as a directory server, did not answer. That is not the same as "no such name".
struct LookupError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// These four throw a LookupError. A number stands for itself, unless it is also a name.
std::optional<uid_t> user_id(const std::string& name);
std::optional<gid_t> unix_group_id(const std::string& name);
// The number, for a user who has no name.
std::string user_name_of(uid_t user);
// Those that the user has at login and, if this process is the user's, those that it has.
std::vector<gid_t> unix_groups_of(uid_t user);

// Root in a rootless container is someone else on the machine. Any other user is returned as given.
uid_t user_outside_namespace(uid_t user);

}  // namespace vramshim
