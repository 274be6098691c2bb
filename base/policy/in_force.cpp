#include "base/policy/in_force.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/log.h"
#include "base/policy/unix_user.h"

namespace vramshim {
namespace {

constexpr Nanoseconds between_second_readings = 2 * second;  // of files that have not changed
// Editors empty a file, or move it away, before they write it.
constexpr Nanoseconds time_to_save = 250 * millisecond;

// Enough of a file's status to tell that it has changed.
struct FileStamp {
  std::string path;
  ino_t inode = 0;
  off_t size = -1;
  Nanoseconds changed = 0;

  bool operator==(const FileStamp&) const = default;
  bool is_fresh() const { return std::abs(now(CLOCK_REALTIME) - changed) < time_to_save; }
};
using FileStamps = std::vector<FileStamp>;

FileStamp stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {path};
  return {path, status.st_ino, status.st_size, to_nanoseconds(status.st_ctim)};
}

FileStamps stamp_files(const std::string& further_path) {
  FileStamps stamps;
  for (const std::string& path : policy_paths(further_path)) stamps.push_back(stamp_of(path));
  return stamps;
}

struct PolicyReading {
  std::string further_path;
  uid_t user;
  FileStamps stamps;
  std::vector<PolicyFile> files;  // the last valid form of each
  UserPolicy policy{};
  std::vector<std::string> ignored{};  // why an edit is not in force
  // It is never freed, since any thread may be reading it. This keeps it from looking leaked.
  const PolicyReading* replaced = nullptr;

  // A name or a file may be found later with no edit.
  bool is_in_doubt() const {
    return !ignored.empty() || !policy.mistakes.empty() || policy.has_unknown_name;
  }
  auto outcome() const {
    return std::tie(stamps, ignored, policy.mistakes, policy.warnings, policy.has_unknown_name);
  }
};
constinit std::atomic<const PolicyReading*> last_reading = nullptr;
constinit std::atomic<Nanoseconds> next_second_reading = 0;

std::unique_ptr<PolicyReading> read_stamped(const std::string& further_path, uid_t user,
                                            const FileStamps& stamps) {
  std::vector<PolicyFile> files;
  for (const FileStamp& stamp : stamps) files.push_back(read_policy_file(stamp.path));
  next_second_reading = now() + between_second_readings;
  return std::make_unique<PolicyReading>(PolicyReading{further_path, user, stamps, files});
}

const UserPolicy& put_in_force(std::unique_ptr<PolicyReading> reading) {
  reading->replaced = last_reading;
  last_reading = reading.get();
  return reading.release()->policy;
}

// Only new names are looked up. A misspelt one would lift the cap of whoever was meant.
std::string fault_in_edit(const PolicyFile& edit, const PolicyFile& before) {
  if (!edit.mistakes.empty()) return edit.mistakes.front();
  if (edit.is_blank && !(before.sections.empty() && before.mistakes.empty()))
    return edit.path + " is empty";
  if (before.sections.empty() || !before.mistakes.empty()) return {};
  for (const PolicySection& section : edit.sections) {
    const bool is_new = std::ranges::none_of(before.sections, [&](const PolicySection& old) {
      return old.scope == section.scope && old.name == section.name;
    });
    try {
      if (std::string fault = is_new ? fault_in_name(section) : ""; !fault.empty()) return fault;
    } catch (const LookupError& error) {
      return fmt::format("{}: {}", section.place, error.what());
    }
  }
  return {};
}

// Each file is judged alone, so that a job's own cannot hold up an edit of the machine's.
void keep_what_was_valid(PolicyReading& edit, const PolicyReading& before) {
  for (PolicyFile& file : edit.files) {
    const auto found = std::ranges::find(before.files, file.path, &PolicyFile::path);
    const PolicyFile earlier = found != before.files.end() ? *found : PolicyFile{file.path, {}, {}};
    const std::string fault = fault_in_edit(file, earlier);
    if (fault.empty()) continue;
    if (earlier.mistakes.empty()) edit.ignored.push_back(fault);
    file = earlier;
  }
  edit.policy = policy_for_user(edit.files, edit.user, before.policy);
  if (edit.policy.mistakes.empty() || !before.policy.mistakes.empty()) return;
  edit.ignored.push_back(edit.policy.mistakes.front());
  edit.files = before.files;
  edit.policy = before.policy;
}

void take_up_edit(const PolicyReading& before, Follower follower) {
  const FileStamps stamps = stamp_files(before.further_path);
  if (stamps == before.stamps) {
    const bool may_wait = follower == Follower::background || !before.policy.mistakes.empty();
    if (!before.is_in_doubt() || !may_wait || now() < next_second_reading) return;
  } else if (stamps.size() < before.stamps.size() ||
             std::ranges::any_of(stamps, [&](const FileStamp& stamp) {
               return (stamp.size < 0 || stamp.is_fresh()) &&
                      std::ranges::count(before.stamps, stamp) == 0;
             })) {
    if (follower == Follower::background && std::ranges::any_of(stamps, &FileStamp::is_fresh)) {
      next_policy_look = 0;  // for the next caller
      return;
    }
    sleep_for(time_to_save);
  }
  auto edit = read_stamped(before.further_path, before.user, stamps);
  if (stamp_files(before.further_path) != stamps) return;  // the next look will find it
  keep_what_was_valid(*edit, before);
  if (edit->outcome() == before.outcome()) return;

  for (const std::string& fault : edit->ignored) {
    if (std::ranges::count(before.ignored, fault) > 0) continue;
    log(LogLevel::warn, "{}; this process keeps the last valid policy", fault);
  }
  if (!before.policy.caps.empty() && !edit->policy.has_cap()) {
    log(LogLevel::warn, "the policy no longer gives this user a cap");
  } else if (edit->ignored.empty()) {
    log(LogLevel::info, "the policy has changed");
  }
  put_in_force(std::move(edit));
}

// An editor may have emptied a file, or moved the machine's away.
bool may_be_being_saved(const FileStamps& stamps) {
  const auto is_emptied = [](const FileStamp& stamp) {
    return stamp.size == 0 && stamp.is_fresh();
  };
  return std::ranges::any_of(stamps, is_emptied) ||
         (std::ranges::count(stamps, machine_policy_path, &FileStamp::path) == 0 &&
          stamp_of("/etc").is_fresh());
}

}  // namespace

const UserPolicy& load_policy(const std::string& further_path) {
  const PolicyReading* known = last_reading;
  const uid_t user = user_outside_namespace(geteuid());
  if (known != nullptr && known->further_path == further_path && known->user == user) {
    follow_policy(Follower::program);
    return policy_in_force();
  }
  const ErrnoGuard errno_guard;
  FileStamps stamps = stamp_files(further_path);
  if (may_be_being_saved(stamps)) {
    sleep_for(time_to_save);
    stamps = stamp_files(further_path);
  }
  auto reading = read_stamped(further_path, user, stamps);
  reading->policy = policy_for_user(reading->files, user);
  const UserPolicy& policy = put_in_force(std::move(reading));
  next_policy_look = now() / second + 1;
  return policy;
}

const UserPolicy& policy_in_force() {
  if (const PolicyReading* reading = last_reading) return reading->policy;
  static const UserPolicy* const none = new UserPolicy;
  return *none;
}

void follow_policy(Follower follower) noexcept {
  time_t due = next_policy_look;
  const time_t time = now() / second;
  const bool has_turn = time >= due && next_policy_look.compare_exchange_strong(due, time + 1);
  // A busy program would take every turn.
  const PolicyReading* known = last_reading;
  if (!has_turn && !(follower == Follower::background && known->is_in_doubt())) return;
  const ErrnoGuard errno_guard;
  try {
    take_up_edit(*known, follower);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next look will find it
  }
}

}  // namespace vramshim
