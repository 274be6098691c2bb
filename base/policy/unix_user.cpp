#include "base/policy/unix_user.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <charconv>
#include <cstring>

#include "base/run.h"

namespace vramshim {
namespace {

// One record from getpwnam_r or its like.
template <class Record>
class DatabaseRecord {
 public:
  template <class Key>
  DatabaseRecord(int (*look_up)(Key, Record*, char*, size_t, Record**), Key key) {
    int error = ERANGE;
    while (error == ERANGE) {
      text_.resize(2 * text_.size() + 1024);
      error = look_up(key, &record_, text_.data(), text_.size(), &found_);
    }
    // The first two are how some sources say "not found".
    if (error == ENOENT || error == ESRCH || error == 0) return;
    if (error == EMFILE || error == ENFILE || error == ENOMEM) throw std::bad_alloc();
    throw LookupError(fmt::format("'{}' cannot be looked up: {}", key, std::strerror(error)));
  }

  explicit operator bool() const { return found_ != nullptr; }
  const Record* operator->() const { return found_; }

 private:
  std::vector<char> text_;
  Record record_{};
  Record* found_ = nullptr;
};

std::optional<id_t> numeric_id(const std::string& name) {
  id_t id = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), id);
  return error == std::errc() && *end == '\0' ? std::optional(id) : std::nullopt;
}

}  // namespace

std::optional<uid_t> user_id(const std::string& name) {
  const DatabaseRecord user(getpwnam_r, name.c_str());
  return user ? user->pw_uid : numeric_id(name);
}

std::optional<gid_t> unix_group_id(const std::string& name) {
  const DatabaseRecord unix_group(getgrnam_r, name.c_str());
  return unix_group ? unix_group->gr_gid : numeric_id(name);
}

std::string user_name_of(uid_t user) {
  const DatabaseRecord record(getpwuid_r, user);
  return record ? record->pw_name : std::to_string(user);
}

std::vector<gid_t> unix_groups_of(uid_t user) {
  std::vector<gid_t> groups;
  if (const DatabaseRecord record(getpwuid_r, user); record) {
    int count = 0;
    while (getgrouplist(record->pw_name, record->pw_gid, groups.data(), &count) < 0) {
      groups.resize(count);
    }
    groups.resize(count);
  }
  if (user != geteuid()) return groups;
  std::vector<gid_t> held(std::max(getgroups(0, nullptr), 0));
  held.resize(std::max(getgroups(static_cast<int>(held.size()), held.data()), 0));
  held.push_back(getegid());
  groups.insert(groups.end(), held.begin(), held.end());
  return groups;
}

uid_t user_outside_namespace(uid_t user) {
  if (user != 0) return user;
  static const uid_t outside = [] {
    const std::string map = read_proc_file("/proc/self/uid_map");
    char* rest = nullptr;
    const bool maps_root = std::strtoul(map.c_str(), &rest, 10) == 0;
    return maps_root ? static_cast<uid_t>(std::strtoul(rest, nullptr, 10)) : 0;
  }();
  return outside;
}

}  // namespace vramshim
