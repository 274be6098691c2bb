// The limits with which a report or a comparison fails a build.
#pragma once

#include "cli/report/text.h"

namespace vramshim::report {

constexpr int limit_passed_exit_code = 3;

struct Thresholds {
  size_t peak = unlimited;
  size_t leak = unlimited;
};

// Throws a CommandError that names the flag. No value means no limit.
size_t read_size_limit(std::string_view flag, const std::optional<std::string>& given);

// If one is passed, this lists the sites to blame on stderr and throws a CommandError.
// Throws if the run may have needed more than it shows: no limit can then be said to hold.
void require_whole_run(std::string_view flag, const Profile& profile);

void enforce(const Thresholds& thresholds, const Profile& profile, const Style& style);

}  // namespace vramshim::report
