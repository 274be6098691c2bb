// A file or a pipe, read from front to back through a small buffer. It is not mapped, since a trace
// may be cut shorter or replaced while we read.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "base/units.h"
#include "cli/progress.h"

namespace vramshim::trace {

// It throws CommandErrors.
class InputFile {
 public:
  // "-" is the standard input.
  explicit InputFile(const std::string& path);

  // What comes next: `wanted` bytes or more, unless the file ends first. Valid until the next call.
  std::string_view peek(size_t wanted) {
    if (unread_.size() < wanted) [[unlikely]] {
      refill(wanted);
    }
    return unread_;
  }
  void skip(size_t bytes) { unread_.remove_prefix(bytes); }
  uint64_t offset() const { return read_so_far_ - unread_.size(); }

  // Whether the file no longer holds `seen` at `offset`.
  bool has_changed(uint64_t offset, std::string_view seen) const;

  // `fault` follows the file's name.
  [[noreturn]] void fail(const std::string& fault) const;

 private:
  void refill(size_t wanted);

  std::string path_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  // When it was opened: a running process must not keep us reading. `unlimited` for a pipe.
  uint64_t size_;
  Progress progress_;
  std::string buffer_;
  std::string_view unread_;
  uint64_t read_so_far_ = 0;
};

}  // namespace vramshim::trace
