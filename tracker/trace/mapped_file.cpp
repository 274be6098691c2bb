#include "tracker/trace/mapped_file.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "base/descriptor.h"
#include "base/errno_guard.h"
#include "base/log.h"
#include "tracker/trace/format.h"

namespace vramshim::trace {
namespace {

constexpr size_t least_growth = 64 * KiB;
constexpr size_t most_growth = MiB;
constexpr const char* taken_over = "another file has taken its place";

class BrieflyOpen {
 public:
  explicit BrieflyOpen(const std::string& path, int flags = 0)
      : file_(open(path.c_str(), flags | O_RDWR | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0666)) {}
  operator int() const { return file_; }

 private:
  ErrnoGuard errno_guard_;
  Descriptor file_;
};

// A forked child gets no such mapping, and so does not hold the file's lock.
char* map_shared(int file, size_t start, size_t bytes) {
  void* mapping =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(start));
  if (mapping == MAP_FAILED) throw WriteError(std::strerror(errno));
  madvise(mapping, bytes, MADV_DONTFORK);
  return static_cast<char*>(mapping);
}

// Btrfs would otherwise need new space for each page that is written twice.
void ask_for_writes_in_place(int file) {
  int flags = 0;
  if (ioctl(file, FS_IOC_GETFLAGS, &flags) != 0) return;
  flags |= FS_NOCOW_FL;
  ioctl(file, FS_IOC_SETFLAGS, &flags);
}

// Real writes, so that a full disk is an error now and not a SIGBUS later. Unlike fallocate, they
// work on every file system, and leave the pages in memory.
int append_zeros(int file, size_t bytes) {
  const std::string zeros(least_growth, '\0');
  int error = 0;
  for (size_t done = 0; done < bytes && error == 0; done += zeros.size()) {
    error = write_whole(file, std::string_view(zeros).substr(0, bytes - done));
  }
  return error;
}

}  // namespace

bool holds_other_data(int file) {
  std::array<char, magic.size()> start{};
  const ssize_t length = pread(file, start.data(), start.size(), 0);
  return length < 0 || !magic.starts_with({start.data(), static_cast<size_t>(length)});
}

void MappedFile::create(const ReportFile& place) {
  const int error =
      place.find_free_name([&](const std::string& path) { return claim(place, path); }).error;
  if (error == ESPIPE) throw WriteError("a trace must be a regular file");
  if (error != 0) throw WriteError(std::strerror(error));
}

int MappedFile::claim(const ReportFile& place, const std::string& path) {
  path_ = path;
  if (ReportFile::is_stream(path)) return ESPIPE;
  const BrieflyOpen file(path, O_CREAT);
  if (file < 0 || fstat(file, &identity_) != 0) return errno;
  // Locked first, since another process may be just about to write its header.
  if (flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return EEXIST;
  if (holds_other_data(file)) throw WriteError("it exists and is not a trace");
  if (const int error = place.take_over(file)) return error;
  ask_for_writes_in_place(file);
  lock_holder_ = map_shared(file, 0, 1);
  return 0;
}

void MappedFile::replace(const MappedFile& old, FunctionRef<void()> fill) {
  const std::unique_ptr<char, void (*)(void*)> target(realpath(old.path_.c_str(), nullptr),
                                                      std::free);
  if (target == nullptr) throw WriteError(std::strerror(errno));
  if (!old.is_same_file(BrieflyOpen(target.get()))) throw WriteError(taken_over);
  // Whoever holds the trace's own lock may use this name.
  const std::string draft = std::string(target.get()) + ".part";
  if (const int error = claim({.pattern = {}, .folder = {}, .run_start = INT64_MAX}, draft)) {
    throw WriteError(fmt::format("{}: {}", draft, std::strerror(error)));
  }
  try {
    if (struct stat status{}; stat(target.get(), &status) == 0)
      chmod(draft.c_str(), status.st_mode);
    fill();
    if (rename(draft.c_str(), target.get()) != 0) throw WriteError(std::strerror(errno));
  } catch (const std::exception&) {
    unlink(draft.c_str());
    throw;
  }
  path_ = old.path_;
}

// Any mapping would keep a replaced file on the disk.
MappedFile::~MappedFile() {
  guard_.reset();
  if (window_ != nullptr) munmap(window_, reserved_ - window_start_);
  if (lock_holder_ != nullptr) munmap(lock_holder_, 1);
}

bool MappedFile::is_same_file(int file) const {
  struct stat status{};
  return fstat(file, &status) == 0 && status.st_dev == identity_.st_dev &&
         status.st_ino == identity_.st_ino;
}

void MappedFile::grow(size_t bytes) {
  const BrieflyOpen file(path_);
  if (file < 0) throw WriteError(std::strerror(errno));
  if (!is_same_file(file)) throw WriteError(taken_over);
  if (lseek(file, 0, SEEK_END) < static_cast<off_t>(reserved_)) throw WriteError(cut_short);

  if (used_ + bytes > most_bytes) {
    throw WriteError("VRAMSHIM_TRACE_LIMIT is too small for this program's call stacks");
  }

  const size_t wanted = round_up(bytes + std::min(used_, most_growth), least_growth);
  const int error = append_zeros(file, std::min(wanted, most_bytes - reserved_));
  const size_t size = std::max<off_t>(lseek(file, 0, SEEK_END), 0);
  if (size < used_ + bytes) throw WriteError(error ? std::strerror(error) : cut_short);

  const size_t start = round_down(used_, getpagesize());
  char* window = map_shared(file, start, size - start);
  guard_.emplace(window, size - start);
  if (window_ != nullptr) munmap(window_, reserved_ - window_start_);
  window_ = window;
  window_start_ = start;
  reserved_ = size;
}

bool MappedFile::close() {
  if (lock_holder_ == nullptr) return true;
  const BrieflyOpen file(path_);
  guard_.reset();
  if (window_ != nullptr) munmap(window_, reserved_ - window_start_);
  window_ = nullptr;
  reserved_ = used_;
  if (!is_same_file(file)) return true;
  // Only ever shorter: making it longer could pass RLIMIT_FSIZE.
  const auto length = static_cast<off_t>(used_);
  if (lseek(file, 0, SEEK_END) < length) return false;
  if (ftruncate(file, length) == 0) ReportFile::stamp(file);
  return true;
}

}  // namespace vramshim::trace
