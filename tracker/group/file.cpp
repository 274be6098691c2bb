#include "tracker/group/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <mutex>
#include <utility>

#include "base/descriptor.h"
#include "base/knobs.h"
#include "tracker/group/layout.h"

namespace vramshim {
namespace {

constexpr const char* group_folder = "/dev/shm";
constexpr std::string_view group_prefix = "vramshim.";

std::string path_of_descriptor(int file) { return fmt::format("/proc/thread-self/fd/{}", file); }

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

// Held while a descriptor that bears a lock is open, since a fork would copy it.
constinit std::mutex no_fork;

}  // namespace

std::string GroupName::path() const {
  return is_shared() ? name : fmt::format("{}/{}{}.{}", group_folder, group_prefix, owner, name);
}

std::vector<GroupName> private_groups() {
  std::vector<GroupName> groups;
  DIR* folder = opendir(group_folder);
  if (folder == nullptr) return groups;
  while (const dirent* entry = readdir(folder)) {
    const std::string_view file = entry->d_name;
    if (!file.starts_with(group_prefix)) continue;
    char* end = nullptr;
    const auto owner =
        static_cast<uid_t>(std::strtoul(&file[group_prefix.size() - 1] + 1, &end, 10));
    if (*end != '.' || !is_group_name(end + 1)) continue;
    if (GroupName group{end + 1, owner}; group.path().ends_with(file)) groups.push_back(group);
  }
  closedir(folder);
  std::ranges::sort(groups, {},
                    [](const auto& group) { return std::tie(group.owner, group.name); });
  return groups;
}

GroupFile::GroupFile(GroupName name, Access access) : name_(std::move(name)), access_(access) {
  if (access == Access::create_new && !create()) {
    throw GroupExists(fmt::format("there is a group '{}' already", name_.name));
  }
  int opened = open_existing();
  // More than once if a launcher removes it just as we arrive.
  for (int tries = 0; opened < 0 && errno == ENOENT && access == Access::create && tries < 8;
       ++tries) {
    create();
    opened = open_existing();
  }
  if (opened < 0 && errno == ENOENT) throw NoSuchGroup(fmt::format("no group '{}'", name_.name));
  if (opened < 0) {
    fail(errno == ELOOP ? "is a symbolic link"
                        : fmt::format("cannot be opened: {}", strerror(errno)));
  }
  Descriptor file(opened);
  check(file);
  const int protection = access == Access::read ? PROT_READ : PROT_READ | PROT_WRITE;
  void* mapped = mmap(nullptr, sizeof(GroupLayout), protection, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) fail(fmt::format("cannot be mapped: {}", strerror(errno)));
  madvise(mapped, sizeof(GroupLayout), MADV_DONTDUMP);  // a core dump would fill in its holes
  layout_ = static_cast<GroupLayout*>(mapped);
  descriptor_ = file.release();
}

GroupFile::~GroupFile() {
  munmap(layout_, sizeof(GroupLayout));
  close(descriptor());
}

void GroupFile::fail(std::string_view fault) const {
  throw GroupError(name_.is_shared() ? fmt::format("the group file {} {}", name_.path(), fault)
                                     : fmt::format("the file of group {}, {}, {}", name_.name,
                                                   name_.path(), fault));
}

int GroupFile::open_existing() const {
  const int access = access_ == Access::read ? O_RDONLY : O_RDWR;
  return open(name_.path().c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

// It gets its name only once it is whole. A shared one is open to those who may write its folder.
bool GroupFile::create() const {
  const std::string path = name_.path();
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  const Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  struct stat status{};
  if (file >= 0 && stat(folder.c_str(), &status) == 0) {
    const mode_t writers = name_.is_shared() ? status.st_mode & (S_IWGRP | S_IWOTH) : 0;
    if ((writers & S_IWGRP) != 0) std::ignore = fchown(file, static_cast<uid_t>(-1), status.st_gid);
    fchmod(file, 0600 | writers | writers << 1);
    lay_out(file);
    if (linkat(AT_FDCWD, path_of_descriptor(file).c_str(), AT_FDCWD, path.c_str(),
               AT_SYMLINK_FOLLOW) == 0) {
      return true;
    }
    if (errno == EEXIST) return false;
  }
  fail(fmt::format("cannot be made: {}", strerror(errno)));
}

void GroupFile::lay_out(int file) const {
  // Asked first, since passing this limit is a fatal signal.
  if (rlimit limit{};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(GroupLayout)) {
    fail(fmt::format("cannot be made: ulimit -f is under {}", format_size(sizeof(GroupLayout))));
  }
  const GroupSignature signature;
  if (pwrite(file, &signature, sizeof signature, 0) < 0 ||
      fallocate(file, FALLOC_FL_KEEP_SIZE, 0, offsetof(GroupLayout, entries)) != 0 ||
      ftruncate(file, sizeof(GroupLayout)) != 0) {
    fail(fmt::format("cannot be made: {}", strerror(errno)));
  }
}

void GroupFile::check(int file) {
  struct stat status{};
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode)) fail("is not a regular file");
  file_system_ = status.st_dev;
  inode_ = status.st_ino;
  if (status.st_nlink > 1) fail("is a hard link");
  if (!name_.is_shared() && status.st_uid != name_.owner) {
    fail(fmt::format("belongs to user {}, not to user {}", status.st_uid, name_.owner));
  }
  if (!name_.is_shared() && (status.st_mode & 077) != 0) fail("is open to other users");

  // People make a shared file with touch, to set who may use it.
  const bool may_be_new = name_.is_shared() && access_ == Access::create;
  GroupSignature found;
  const bool is_whole = pread(file, &found, sizeof found, 0) == sizeof found;
  if (may_be_new && found == GroupSignature{} &&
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
  const auto is_ours = [&](int file) {
    struct stat status{};
    return fstat(file, &status) == 0 && status.st_dev == file_system_ && status.st_ino == inode_;
  };
  if (const int file = descriptor_; is_ours(file)) return file;
  Descriptor again(open_existing());
  return descriptor_ = is_ours(again) ? again.release() : -1;
}

bool GroupFile::is_removed() const {
  struct stat status{};
  return fstat(descriptor(), &status) != 0 || status.st_nlink == 0;
}

void GroupFile::remove() const {
  if (!is_removed()) unlink(name_.path().c_str());
}

bool GroupFile::is_held(size_t byte) const {
  return is_locked(descriptor(), lock_on(byte, F_WRLCK));
}

bool GroupFile::is_any_held() const { return is_locked(descriptor(), lock_on(0, F_WRLCK, 0)); }

// Such a lock lasts while anything refers to the open file, and we leave only a mapping that does.
std::optional<size_t> GroupFile::hold_one_of(FunctionRef<std::optional<size_t>()> next_byte,
                                             Hold how) {
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { no_fork.lock(); }, [] { no_fork.unlock(); }, [] { no_fork.unlock(); });
  const std::lock_guard lock(no_fork);
  const Descriptor file(open(path_of_descriptor(descriptor()).c_str(), O_RDWR | O_CLOEXEC));
  while (const auto byte = next_byte()) {
    struct flock wanted = lock_on(*byte, how == Hold::alone ? F_WRLCK : F_RDLCK);
    const bool is_taken = file >= 0 && fcntl(file, F_OFD_SETLK, &wanted) == 0;
    if (!is_taken && errno == EAGAIN) continue;
    void* keeper = is_taken ? mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file, 0) : MAP_FAILED;
    if (keeper == MAP_FAILED) fail(fmt::format("cannot be locked: {}", strerror(errno)));
    madvise(keeper, 1, MADV_DONTFORK);
    return byte;
  }
  return std::nullopt;
}

void GroupFile::reserve_pages(const void* start, size_t bytes) {
  const auto offset = static_cast<const char*>(start) - reinterpret_cast<const char*>(layout_);
  while (fallocate(descriptor(), 0, offset, static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) fail(fmt::format("has no room for another member: {}", strerror(errno)));
  }
}

}  // namespace vramshim
