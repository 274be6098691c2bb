#include "base/policy/in_force.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/log.h"

namespace vramshim {
namespace {

constexpr Nanoseconds between_looks = second;
// Editors empty a file, or move it away, before they write it.
constexpr Nanoseconds time_to_save = 250 * millisecond;

// Enough of a file's status to tell that it has changed.
struct FileStamp {
  std::string path;
  ino_t inode = 0;
  off_t size = -1;
  Nanoseconds changed = 0;

  bool operator==(const FileStamp&) const = default;
  bool is_fresh() const { return now(CLOCK_REALTIME) - changed < time_to_save; }
};
using FileStamps = std::vector<FileStamp>;

FileStamps stamp_files(const std::string& further_path) {
  FileStamps stamps;
  for (const std::string& path : policy_paths(further_path)) {
    struct stat status{};
    stamps.push_back(
        stat(path.c_str(), &status) != 0
            ? FileStamp{path}
            : FileStamp{path, status.st_ino, status.st_size, to_nanoseconds(status.st_ctim)});
  }
  return stamps;
}

// One that has been replaced is not freed, since any thread may be reading it. Edits are few.
struct PolicyReading {
  std::string further_path;
  uid_t user;
  FileStamps stamps;
  UserPolicy policy;
  const PolicyReading* replaced = nullptr;
};
constinit std::atomic<const PolicyReading*> last_reading = nullptr;

std::unique_ptr<PolicyReading> read_stamped(const std::string& further_path, uid_t user,
                                            const FileStamps& stamps) {
  std::vector<PolicyFile> files;
  for (const FileStamp& stamp : stamps) files.push_back(read_policy_file(stamp.path));
  return std::make_unique<PolicyReading>(
      PolicyReading{further_path, user, stamps, policy_for_user(files, user)});
}

const UserPolicy& put_in_force(std::unique_ptr<PolicyReading> reading) {
  reading->replaced = last_reading;
  last_reading = reading.get();
  return reading.release()->policy;
}

// A full disk or a slow copy leaves a file empty, and nobody means by that to lift the caps.
std::string reason_to_ignore(const PolicyReading& edit, const PolicyReading& before) {
  if (!edit.policy.mistakes.empty()) return edit.policy.mistakes.front();
  for (const FileStamp& stamp : edit.stamps) {
    const auto earlier = std::ranges::find(before.stamps, stamp.path, &FileStamp::path);
    const bool was_emptied = stamp.size == 0 && earlier != before.stamps.end() && *earlier != stamp;
    if (was_emptied && before.policy.has_cap()) return stamp.path + " is empty";
  }
  return {};
}

void take_up_edit(const PolicyReading& before, IfBeingSaved choice) {
  const FileStamps stamps = stamp_files(before.further_path);
  if (stamps == before.stamps) return;
  const auto is_unsure = [](const FileStamp& stamp) { return stamp.size < 0 || stamp.is_fresh(); };
  if (stamps.size() < before.stamps.size() || std::ranges::any_of(stamps, is_unsure)) {
    if (choice == IfBeingSaved::leave) {
      next_policy_look = 0;  // for the next caller
      return;
    }
    sleep_for(time_to_save);
  }
  auto edit = read_stamped(before.further_path, before.user, stamps);
  if (stamp_files(before.further_path) != stamps) return;  // the next look will find it

  const std::string reason = reason_to_ignore(*edit, before);
  if (!reason.empty() && before.policy.mistakes.empty()) {
    log(LogLevel::warn, "{}; this process keeps the last valid policy", reason);
    edit->policy = before.policy;
  } else {
    log(LogLevel::info, "the policy has changed");
  }
  put_in_force(std::move(edit));
}

}  // namespace

const UserPolicy& load_policy(const std::string& further_path) {
  const PolicyReading* known = last_reading;
  if (known != nullptr && known->further_path == further_path && known->user == geteuid()) {
    follow_policy(IfBeingSaved::wait);
    return policy_in_force();
  }
  const ErrnoGuard errno_guard;
  FileStamps stamps = stamp_files(further_path);
  const auto is_being_saved = [](const auto& stamp) { return stamp.size == 0 && stamp.is_fresh(); };
  if (std::ranges::any_of(stamps, is_being_saved)) {
    sleep_for(time_to_save);
    stamps = stamp_files(further_path);
  }
  const UserPolicy& policy = put_in_force(read_stamped(further_path, geteuid(), stamps));
  next_policy_look = now() + between_looks;
  return policy;
}

const UserPolicy& policy_in_force() {
  if (const PolicyReading* reading = last_reading) return reading->policy;
  static const UserPolicy* const none = new UserPolicy;
  return *none;
}

void follow_policy(IfBeingSaved choice) noexcept {
  Nanoseconds due = next_policy_look;
  const Nanoseconds time = now();
  if (time < due || !next_policy_look.compare_exchange_strong(due, time + between_looks)) return;
  const ErrnoGuard errno_guard;
  try {
    take_up_edit(*last_reading, choice);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next look will find it
  }
}

}  // namespace vramshim
