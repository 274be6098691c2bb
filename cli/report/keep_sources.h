// Adds the functions and lines of the user's own binaries to a trace that has ended, so that it can
// still be read, and compared, once they have been rebuilt.
#pragma once

#include "cli/trace/reader.h"

namespace vramshim::report {

// A trace that is still being written, is damaged or would pass `most_bytes` is left as it is.
// Returns its tables, if it was read.
std::optional<trace::Tables> keep_sources(const std::string& path, size_t most_bytes);

}  // namespace vramshim::report
