// A file that the user named for a report. A rerun replaces it; processes of one run never
// overwrite one another's.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/function_ref.h"
#include "base/run.h"

namespace vramshim {

struct ReportFile {
  std::string pattern;  // may hold %p, %h and %r
  std::string folder;   // that a relative pattern starts from
  Nanoseconds run_start = 0;
  const ProcessIdentity* writer = nullptr;  // if it is written in another process's name

  // Warns if it fails.
  bool write(std::string_view content) const;

  // The steps of `write`, for those who fill the file in their own way. An error is an errno value,
  // and EEXIST says that the file is another process's.
  struct Outcome {
    std::string path;
    int error = 0;
  };
  // Calls `use` with one path after another, while it returns EEXIST.
  Outcome find_free_name(FunctionRef<int(const std::string&)> use) const;
  // Empties the file, and locks it until it is neither open nor mapped.
  int take_over(int file) const;
  // Marks the file as written by this run.
  static void stamp(int file);
  static std::optional<int> descriptor_named(std::string_view path);
  // Such a file is only ever added to.
  static bool is_stream(const std::string& path);
};

}  // namespace vramshim
