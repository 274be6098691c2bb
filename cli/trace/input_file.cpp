#include "cli/trace/input_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"

namespace vramshim::trace {
namespace {

CommandError unreadable(const std::string& path, const std::string& cause) {
  return CommandError("cannot read '" + printable(path) + "': " + cause);
}

// Before it is opened, since opening a FIFO would wait.
uint64_t size_of_regular_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw unreadable(path, std::strerror(errno));
  if (S_ISDIR(status.st_mode)) throw unreadable(path, "it is a directory, not a trace");
  if (!S_ISREG(status.st_mode)) throw unreadable(path, "a trace must be a regular file");
  return status.st_size;
}

}  // namespace

InputFile::InputFile(const std::string& path)
    : path_(path),
      size_(size_of_regular_file(path)),
      progress_("reading " + path, size_),
      file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
  if (!file_) throw unreadable(path, std::strerror(errno));
}

void InputFile::fail(const std::string& fault) const {
  throw CommandError("'" + printable(path_) + "' " + fault);
}

bool InputFile::has_changed(uint64_t offset, std::string_view seen) const {
  std::string held(seen.size(), '\0');
  held.resize(read_at(offset, held.data(), held.size()));
  return held != seen;
}

size_t InputFile::read_at(uint64_t offset, char* bytes, size_t count) const {
  const ssize_t got = pread(fileno(file_.get()), bytes, count, static_cast<off_t>(offset));
  if (got < 0) throw unreadable(path_, std::strerror(errno));
  return got;
}

void InputFile::refill(size_t wanted) {
  constexpr size_t usual_read = 128 * KiB;
  if (read_so_far_ == size_) return;
  const uint64_t start = offset();
  buffer_.resize(std::min<uint64_t>(std::max(wanted, usual_read), size_ - start));
  size_t filled = 0;
  while (filled < buffer_.size()) {
    const size_t got = read_at(start + filled, &buffer_[filled], buffer_.size() - filled);
    if (got == 0) {
      size_ = start + filled;
      break;
    }
    filled += got;
  }
  unread_ = {buffer_.data(), filled};
  read_so_far_ = start + filled;
  progress_.update(start);
}

}  // namespace vramshim::trace
