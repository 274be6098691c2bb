// vramshim replay: what a recorded program would do under other knobs.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace vramshim::replay {

struct Options {
  std::vector<std::string> traces;
  std::optional<std::string> limit;
};

void run(const Options& options);

}  // namespace vramshim::replay
