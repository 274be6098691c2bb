// The report command.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace vramshim::report {

struct Style;

// These and the next are as the user typed them. `vramshim diff` has these too.
struct SharedOptions {
  std::string top = "5";
  std::optional<std::string> depth;
  bool libraries = false;
  std::vector<std::string> binary_folders;
  std::vector<std::string> suppressions;
  std::optional<std::string> html;

  Style style() const;
};

struct Options : SharedOptions {
  std::vector<std::string> inputs;
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::optional<std::string> pprof;
  std::optional<std::string> perfetto;
  bool json = false;
  std::optional<std::string> max_peak;
  std::optional<std::string> max_leak;
};

void run(const Options& options);

}  // namespace vramshim::report
