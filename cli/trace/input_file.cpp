#include "cli/trace/input_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "cli/command.h"

namespace vramshim::trace {
namespace {

CommandError unreadable(const std::string& path, const std::string& cause) {
  return CommandError("cannot read '" + printable(path) + "': " + cause);
}

uint64_t size_of(const std::string& path, FILE* file) {
  struct stat status{};
  if (file == nullptr || fstat(fileno(file), &status) != 0) {
    throw unreadable(path, std::strerror(errno));
  }
  if (S_ISDIR(status.st_mode)) throw unreadable(path, "it is a directory, not a trace");
  if (S_ISREG(status.st_mode)) return status.st_size;
  if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) return unlimited;
  throw unreadable(path, "a trace must be a regular file or a pipe");
}

}  // namespace

InputFile::InputFile(const std::string& path)
    : path_(path),
      file_(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rbe"),
            std::fclose),
      size_(size_of(path, file_.get())),
      progress_("reading " + path, size_) {}

void InputFile::fail(const std::string& fault) const {
  throw CommandError("'" + printable(path_) + "' " + fault);
}

bool InputFile::has_changed(uint64_t offset, std::string_view seen) const {
  std::string held(seen.size(), '\0');
  const ssize_t got =
      pread(fileno(file_.get()), held.data(), held.size(), static_cast<off_t>(offset));
  return got >= 0 && held.substr(0, got) != seen;
}

void InputFile::refill(size_t wanted) {
  constexpr size_t usual_read = 128 * KiB;
  if (read_so_far_ == size_) return;
  size_t filled = unread_.size();
  if (filled > 0) std::memmove(buffer_.data(), unread_.data(), filled);
  buffer_.resize(std::min<uint64_t>(std::max(wanted, usual_read), size_ - offset()));
  while (filled < buffer_.size()) {
    const ssize_t got = ::read(fileno(file_.get()), &buffer_[filled], buffer_.size() - filled);
    if (got < 0) throw unreadable(path_, std::strerror(errno));
    if (got == 0) {
      size_ = read_so_far_;
      break;
    }
    filled += got;
    read_so_far_ += got;
  }
  unread_ = {buffer_.data(), filled};
  if (size_ != unlimited) progress_.update(read_so_far_);
}

}  // namespace vramshim::trace
