// Finds the sites whose holdings rose steadily until the program's last allocation.
#pragma once

#include <span>

#include "cli/report/profile.h"

namespace vramshim::report {

// Sets the `growth` of the memory and of its sites. `start` is what was held before the spans, and
// `use_by_stack` leads into the memory's sites, or out of their range. The trace lasts until `end`.
void find_growth(const Profile& profile, std::span<const trace::Span> spans,
                 std::span<const trace::Change> start, std::span<const uint32_t> use_by_stack,
                 Nanoseconds end, Profile::Memory& memory);

}  // namespace vramshim::report
