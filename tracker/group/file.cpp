#include "tracker/group/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <utility>

#include "base/descriptor.h"
#include "base/job.h"
#include "base/knobs.h"
#include "base/policy/unix_user.h"
#include "tracker/group/erasure.h"
#include "tracker/group/layout.h"

namespace vramshim {
namespace {

constexpr const char* group_folder = "/dev/shm";
constexpr std::string_view group_prefix = "vramshim.";

constexpr std::string_view draft_prefix = "vramshim-draft.";
constexpr size_t pin_byte = 1 + std::tuple_size_v<decltype(GroupLayout::entries)>;

bool is_shortage(int error) { return error == EMFILE || error == ENFILE || error == ENOMEM; }

// A length of 0 reaches to the end.
struct flock lock_on(size_t byte, short type, off_t length = 1) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(byte);
  lock.l_len = length;
  return lock;
}

bool is_locked(int file, struct flock lock) {
  return fcntl(file, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

// Held while a descriptor that bears a lasting lock is open, since a fork would copy it.
std::unique_lock<std::mutex> hold_back_forks() {
  static constinit std::mutex no_fork;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { no_fork.lock(); }, [] { no_fork.unlock(); }, [] { no_fork.unlock(); });
  return std::unique_lock(no_fork);
}

// Has the kernel add 0 to a word of each page. That is safe beside other writers, needs nothing of
// the file system, and on a full one gives an error where a store would give SIGBUS.
bool fault_in(const void* start, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto first = reinterpret_cast<uintptr_t>(start);
  for (uintptr_t word = round_down(first, page); word < first + bytes; word += page) {
    if (syscall(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) < 0) {
      if (errno == EFAULT) errno = ENOSPC;
      return false;
    }
  }
  return true;
}

// The limit is asked first, since passing it is a fatal signal.
bool extend(int file) {
  rlimit limit{};
  errno = EFBIG;
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= sizeof(GroupLayout) &&
         ftruncate(file, sizeof(GroupLayout)) == 0;
}

// What follows `prefix`, in the names of the folder's files that start with it.
std::vector<std::string> names_after(std::string_view prefix) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(group_folder), closedir);
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    const std::string_view file = entry->d_name;
    if (file.starts_with(prefix)) names.emplace_back(file.substr(prefix.size()));
  }
  return names;
}

std::string own_draft_prefix() { return fmt::format("{}{}.", draft_prefix, geteuid()); }

}  // namespace

std::string GroupName::path() const {
  if (is_shared()) return name;
  const uid_t user = is_of_user() ? user_outside_namespace(owner) : owner;
  return fmt::format("{}/{}{}.{}", group_folder, group_prefix, user, name);
}

std::vector<GroupName> private_groups() {
  std::vector<GroupName> groups;
  for (const std::string& file : names_after(group_prefix)) {
    char* end = nullptr;
    const auto owner = static_cast<uid_t>(std::strtoul(file.c_str(), &end, 10));
    if (*end != '.' || !is_group_name(end + 1)) continue;
    const GroupName group{end + 1, owner};
    if (group.path().ends_with(std::string(group_prefix) + file)) groups.push_back(group);
  }
  std::ranges::sort(groups, {},
                    [](const auto& group) { return std::tie(group.owner, group.name); });
  return groups;
}

void remove_drafts() {
  const std::string prefix = own_draft_prefix();
  for (const std::string& rest : names_after(prefix)) {
    unlink(fmt::format("{}/{}{}", group_folder, prefix, rest).c_str());
  }
}

GroupFile::GroupFile(GroupName name, Access access) : name_(std::move(name)), access_(access) {
  const bool may_create = access == Access::create || access == Access::create_new;
  while (access == Access::create_new && !was_made_here_) {
    if (struct stat status{}; lstat(name_.path().c_str(), &status) == 0) {
      throw GroupExists(fmt::format("there is a group '{}' already", name_.name));
    }
    was_made_here_ = create();
  }
  int opened = open_existing();
  // More than once if another process sweeps it away just as we arrive.
  for (int tries = 0; opened < 0 && errno == ENOENT && may_create && tries < 100; ++tries) {
    was_made_here_ = create();
    opened = open_existing();
  }
  if (opened < 0) {
    const int error = errno;
    if (error == ENOENT) throw NoSuchGroup(fmt::format("no group '{}'", name_.name));
    if (error == ELOOP) fail("is a symbolic link");
    struct stat status{};
    if (is_shortage(error) || error == EROFS || lstat(name_.path().c_str(), &status) != 0) {
      fail_for(error, "cannot be opened");
    }
    fail(fmt::format("cannot be opened: {}", strerror(error)));
  }
  Descriptor file(opened);
  check(file);
  layout_ = static_cast<GroupLayout*>(map(file));
  descriptor_ = file.release();
  // A reader has the file for a moment only, and may be in a process that must get no handler.
  if (access == Access::read) return;
  const auto repair = [](void* self, void* fault) {
    return static_cast<GroupFile*>(self)->regain_size(fault);
  };
  guard_.emplace(layout_, sizeof(GroupLayout), repair, this);
  if (!was_found_erased_) return;
  summon_members(*this);
  layout_->signature = {};
}

// After it was cut short. What is left goes too, so that no member's entry is half there.
bool GroupFile::regain_size(void* fault) const try {
  const int file = descriptor();
  // It may be cut again at any moment. If the page cannot be had at full size, twice, space is out.
  for (int failures = 0; failures < 2;) {
    if (fault_in(fault, 1)) return true;
    struct stat status{};
    if (fstat(file, &status) != 0) return false;
    if (static_cast<size_t>(status.st_size) >= sizeof(GroupLayout)) {
      ++failures;
      continue;
    }
    if ((status.st_size > 0 && ftruncate(file, 0) != 0) || !extend(file)) return false;
    summon_members(*this);
    failures = 0;
  }
  return false;
} catch (const std::bad_alloc&) {
  return false;
}

GroupFile::~GroupFile() {
  guard_.reset();
  if (pin_ != nullptr) munmap(pin_, 1);
  munmap(layout_, sizeof(GroupLayout));
  close(descriptor());
}

std::string GroupFile::described(std::string_view fault) const {
  if (name_.is_of_user()) {
    return fmt::format("the file that counts this user's memory, {}, {}", name_.path(), fault);
  }
  return name_.is_shared()
             ? fmt::format("the group file {} {}", name_.path(), fault)
             : fmt::format("the file of group {}, {}, {}", name_.name, name_.path(), fault);
}

void GroupFile::fail(std::string_view fault) const { throw GroupError(described(fault)); }

void GroupFile::fail_for(int error, std::string_view fault) const {
  const std::string message = described(fmt::format("{}: {}", fault, strerror(error)));
  if (is_shortage(error)) throw GroupDelayed(message);
  // A path that leads nowhere, or where the user may not go, is a mistyped cap.
  constexpr std::array wrong_path{ENOENT, ENOTDIR, EISDIR, ELOOP, ENAMETOOLONG, EACCES};
  if (name_.is_shared() && std::ranges::count(wrong_path, error) > 0) throw GroupError(message);
  throw GroupUnavailable(message);
}

void* GroupFile::map(int file) const {
  const int protection = access_ == Access::read ? PROT_READ : PROT_READ | PROT_WRITE;
  void* mapped = mmap(nullptr, sizeof(GroupLayout), protection, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) fail_for(errno, "cannot be mapped");
  madvise(mapped, sizeof(GroupLayout), MADV_DONTDUMP);  // a core dump would fill in its holes
  const bool will_join = access_ == Access::create || access_ == Access::create_new;
  if (will_join && !fault_in(mapped, offsetof(GroupLayout, entries))) {
    const int error = errno;
    munmap(mapped, sizeof(GroupLayout));
    fail_for(error, "cannot be made");
  }
  return mapped;
}

int GroupFile::open_existing() const {
  if (name_.is_borrowed) return borrow_group_file(name_.name);
  const int access = access_ == Access::read ? O_RDONLY : O_RDWR;
  return open(name_.path().c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool GroupFile::is_same_file(int file) const {
  struct stat status{};
  return fstat(file, &status) == 0 && status.st_dev == file_system_ && status.st_ino == inode_;
}

int GroupFile::open_again() const {
  const int file = descriptor();
  if (file < 0) return file;
  const int again = open(fmt::format("/proc/thread-self/fd/{}", file).c_str(), O_RDWR | O_CLOEXEC);
  if (again >= 0 || is_shortage(errno)) return again;
  // This process is another user by now, or has no /proc.
  const int error = errno;
  Descriptor borrowed(borrow_group_file(name_.name));
  if (borrowed >= 0 && is_same_file(borrowed)) return borrowed.release();
  if (!is_shortage(errno)) errno = error;
  return -1;
}

// It gets its name only once it is whole, and has been mapped and asked for locks. A shared one is
// open to those who may write its folder.
bool GroupFile::create() const {
  const std::string path = name_.path();
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  std::string draft = folder + own_draft_prefix() + "XXXXXX";
  const int made = mkostemp(draft.data(), O_CLOEXEC);
  if (made < 0) fail_for(errno, "cannot be made");
  std::unique_ptr<const char, int (*)(const char*)> unfinished(draft.c_str(), unlink);
  const Descriptor file(made);
  struct stat status{};
  if (file < 0 || stat(folder.c_str(), &status) != 0) fail_for(errno, "cannot be made");
  const mode_t writers = name_.is_shared() ? status.st_mode & (S_IWGRP | S_IWOTH) : 0;
  if ((writers & S_IWGRP) != 0) std::ignore = fchown(file, static_cast<uid_t>(-1), status.st_gid);
  fchmod(file, 0600 | writers | writers << 1);
  lay_out(file);
  munmap(map(file), sizeof(GroupLayout));
  if (struct flock lock = lock_on(0, F_WRLCK); fcntl(file, F_OFD_GETLK, &lock) != 0) {
    fail_for(errno, "cannot be locked");
  }
  if (renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE) != 0) {
    if (errno != EEXIST && errno != ENOENT) fail_for(errno, "cannot be made");
    return false;
  }
  std::ignore = unfinished.release();
  return true;
}

void GroupFile::lay_out(int file) const {
  // Asked first, since passing this limit is a fatal signal.
  if (rlimit limit{};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(GroupLayout)) {
    throw GroupUnavailable(described(
        fmt::format("cannot be made: ulimit -f is under {}", format_size(sizeof(GroupLayout)))));
  }
  const GroupSignature signature;
  if (pwrite(file, &signature, sizeof signature, 0) < 0 ||
      ftruncate(file, sizeof(GroupLayout)) != 0) {
    fail_for(errno, "cannot be made");
  }
}

void GroupFile::check(int file) {
  struct stat status{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) fail("is not a regular file");
  file_system_ = status.st_dev;
  inode_ = status.st_ino;
  if (status.st_nlink > 1) fail("is a hard link");
  if (!name_.is_shared() && !name_.is_borrowed && status.st_uid != name_.owner) {
    fail(fmt::format("belongs to user {}, not to user {}", status.st_uid, name_.owner));
  }
  if (!name_.is_shared() && (status.st_mode & 077) != 0) fail("is open to other users");

  // People make a shared file with touch, to set who may use it. A private one is empty if it was
  // cut short, and its members were killed before they wrote it again.
  const bool may_be_new = access_ == Access::create && (name_.is_shared() || status.st_size == 0);
  GroupSignature found;
  const bool is_whole = pread(file, &found, sizeof found, 0) == sizeof found;
  const bool is_blank = status.st_size == 0 || found == GroupSignature{.magic = {}, .version = 0};
  if (is_blank && access_ == Access::create && is_locked(file, lock_on(0, F_WRLCK, 0))) {
    was_found_erased_ = true;
    if (status.st_size == 0 && !extend(file)) fail_for(errno, "cannot be made again");
  } else if (may_be_new && found == GroupSignature{} &&
             (status.st_size == 0 || status.st_size == sizeof found)) {
    if (!is_locked(file, lock_on(0, F_WRLCK, 0))) lay_out(file);
  } else if (!is_whole || found.magic != GroupSignature{}.magic) {
    fail("is damaged or is not vramshim's; remove it once no job uses it");
  } else if (found != GroupSignature{}) {
    fail(fmt::format("has version {}, and this vramshim reads version {}", found.version,
                     GroupSignature{}.version));
  }
  if (fstat(file, &status) != 0 || status.st_size != sizeof(GroupLayout)) {
    fail("is damaged: it has the wrong size; remove it once no job uses it");
  }
}

// The program may have closed ours, and reused its number.
int GroupFile::descriptor() const {
  if (const int file = descriptor_; is_same_file(file)) return file;
  Descriptor again(open_existing());
  if (again >= 0 && is_same_file(again)) return descriptor_ = again.release();
  if (again >= 0) errno = ENOENT;
  return descriptor_ = -1;
}

void GroupFile::close_descriptor() {
  if (const int file = descriptor_.exchange(-1); is_same_file(file)) close(file);
}

bool GroupFile::is_removed() const {
  const int file = descriptor();
  if (file < 0) return errno == ENOENT;
  struct stat status{};
  return fstat(file, &status) == 0 && status.st_nlink == 0;
}

// A file is removed only under a lock that excludes every pin. So whoever pins a file that still
// has its name can count on it, and no remover can take a newer file for the old one.
bool GroupFile::pin() {
  for (const Nanoseconds deadline = now() + 2 * second; !is_removed(); sleep_for(millisecond)) {
    const auto no_fork = hold_back_forks();
    const Descriptor file(open_again());
    pin_ = try_lock(file, pin_byte, Hold::with_others);
    if (pin_ != nullptr) return !is_removed();
    if (now() > deadline) throw GroupDelayed(described("is locked by a process that is stopped"));
  }
  return false;
}

// Each lets go before it tries, so of several that leave together one is sure to succeed.
bool GroupFile::unpin() {
  if (pin_ == nullptr) return false;
  munmap(std::exchange(pin_, nullptr), 1);
  return remove_under_lock(pin_byte);
}

void GroupFile::remove_if_abandoned() const { remove_under_lock(0); }

bool GroupFile::remove_under_lock(size_t first_byte) const {
  const std::string path = name_.path();
  const Descriptor file(open_again());
  struct flock lock = lock_on(first_byte, F_WRLCK, 0);
  if (fcntl(file, F_OFD_SETLK, &lock) != 0) return false;
  struct stat status{};
  const bool removed = lstat(path.c_str(), &status) == 0 && status.st_dev == file_system_ &&
                       status.st_ino == inode_ && unlink(path.c_str()) == 0;
  lock.l_type = F_UNLCK;  // a fork may have copied the descriptor
  fcntl(file, F_OFD_SETLK, &lock);
  return removed;
}

bool GroupFile::is_held(size_t byte, size_t count) const {
  return is_locked(descriptor(), lock_on(byte, F_WRLCK, static_cast<off_t>(count)));
}

bool GroupFile::is_any_held() const {
  return is_locked(descriptor(), lock_on(0, F_WRLCK, pin_byte));
}

// Such a lock lasts while anything refers to the open file, and we leave only a mapping that does.
// Returns that mapping, or null if another process holds the byte.
void* GroupFile::try_lock(int file, size_t byte, Hold how) const {
  struct flock wanted = lock_on(byte, how == Hold::alone ? F_WRLCK : F_RDLCK);
  const bool is_taken = file >= 0 && fcntl(file, F_OFD_SETLK, &wanted) == 0;
  if (!is_taken && errno == EAGAIN) return nullptr;
  void* keeper = is_taken ? mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file, 0) : MAP_FAILED;
  if (keeper == MAP_FAILED) fail_for(errno, "cannot be locked");
  madvise(keeper, 1, MADV_DONTFORK);
  return keeper;
}

std::optional<size_t> GroupFile::hold_one_of(FunctionRef<std::optional<size_t>()> next_byte,
                                             Hold how) {
  const auto no_fork = hold_back_forks();
  const Descriptor file(open_again());
  while (const auto byte = next_byte()) {
    if (try_lock(file, *byte, how) != nullptr) return byte;
  }
  return std::nullopt;
}

void GroupFile::reserve_pages(const void* start, size_t bytes) const {
  if (!fault_in(start, bytes)) fail_for(errno, "has no room for another member");
}

}  // namespace vramshim
