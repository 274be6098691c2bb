// Owns an open file. It is never 0, 1 or 2: a program that closed its stderr must not find a file
// of ours in its place.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <utility>

namespace vramshim {

class Descriptor {
 public:
  // Negative, with errno set, if it could not be opened.
  explicit Descriptor(int file) : file_(file) {
    if (file < 0 || file > STDERR_FILENO) return;
    file_ = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(file);
  }
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (file_ >= 0) close(file_);
  }
  operator int() const { return file_; }
  int release() { return std::exchange(file_, -1); }

 private:
  int file_;
};

}  // namespace vramshim
