// A file that grows through a shared mapping, so that what was stored outlives a killed process.
//
// It keeps no descriptor, since the program may close it and use the number again.
#pragma once

#include <sys/stat.h>

#include <optional>
#include <stdexcept>
#include <string>

#include "base/mapping_guard.h"
#include "tracker/report_file.h"

namespace vramshim::trace {

// Its message gives the cause.
struct WriteError : std::runtime_error {
  using runtime_error::runtime_error;
};

inline constexpr const char* cut_short = "it was cut short";

// Whether it is neither empty nor a trace, and so must not be replaced by one.
bool holds_other_data(int file);

// All but `close` may throw a WriteError.
class MappedFile {
 public:
  size_t most_bytes = SIZE_MAX;

  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  ~MappedFile();

  void create(const ReportFile& place);
  // Makes the file beside `old`, and gives it that one's name once `fill` has returned.
  void replace(const MappedFile& old, FunctionRef<void()> fill);

  // Where the next `bytes` go. They are zero.
  char* room_for(size_t bytes) {
    if (!has_room_for(bytes)) [[unlikely]] {
      grow(bytes);
    }
    return window_ + (used_ - window_start_);
  }
  bool has_room_for(size_t bytes) const { return bytes <= reserved_ - used_; }
  void advance(size_t bytes) { used_ += bytes; }
  size_t size() const { return used_; }

  // Whether a store has found the file cut short. That store and later ones are lost.
  bool was_cut() const { return guard_ && guard_->was_replaced(); }

  // Cuts off the room that was not used. False if somebody has cut off more.
  bool close();

  const std::string& path() const { return path_; }

 private:
  int claim(const ReportFile& place, const std::string& path);
  bool is_same_file(int file) const;
  void grow(size_t bytes);

  std::string path_;
  char* lock_holder_ = nullptr;  // a mapping that is never touched, and keeps reruns off the file
  struct stat identity_{};
  char* window_ = nullptr;  // maps the file from `window_start_` to `reserved_`
  std::optional<MappingGuard> guard_;
  size_t window_start_ = 0;
  size_t used_ = 0;
  size_t reserved_ = 0;
};

}  // namespace vramshim::trace
