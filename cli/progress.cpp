#include "cli/progress.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "base/wording.h"

namespace vramshim {
namespace {

constexpr std::string_view clear_line = "\r\x1b[K";
constexpr Nanoseconds progress_interval = 200 * millisecond;

}  // namespace

Progress::Progress(const std::string& label, uint64_t total)
    : label_(shortened(printable(label), 20, 45)),  // a line that wraps could not be drawn over
      total_(std::max<uint64_t>(total, 1)),
      is_on_terminal_(isatty(STDERR_FILENO) != 0),
      next_update_(coarse_now() + progress_interval) {}

Progress::~Progress() {
  if (is_shown_) write_whole(STDERR_FILENO, clear_line);
}

void Progress::update(uint64_t done) {
  if (!is_on_terminal_ || coarse_now() < next_update_) return;
  next_update_ = coarse_now() + progress_interval;
  is_shown_ = true;
  const uint64_t percent = std::min(done, total_) * 100 / total_;
  write_whole(STDERR_FILENO,
              std::string(clear_line) + label_ + ": " + std::to_string(percent) + "%");
}

}  // namespace vramshim
