// Patterns for the sites whose leaks and growth are known, and not to be reported.
#pragma once

#include "cli/report/profile.h"
#include "tracker/stacks/patterns.h"

namespace vramshim::report {

class Suppressions {
 public:
  // Throws a CommandError that names the file and the line.
  explicit Suppressions(const std::vector<std::string>& paths);

  // Whether a pattern matches a function, a file or a library anywhere in its stack.
  bool match(const Profile& profile, uint32_t site);
  // For another profile.
  void forget_locations() { by_location_.clear(); }
  std::vector<std::string> unused() const;

 private:
  struct Line {
    Pattern pattern;
    bool is_used = false;
  };

  void read(const std::string& path);
  bool match(const Profile::Location& location);

  std::vector<Line> patterns_;
  std::vector<std::optional<bool>> by_location_;
};

}  // namespace vramshim::report
