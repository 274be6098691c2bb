// The report's inputs and outputs. Each function throws a CommandError that names the file.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace vramshim::report {

struct Inputs {
  std::vector<std::string> traces;
  std::vector<std::string> statistics;
};

// By their content. A file that is named twice counts once.
Inputs sort_inputs(const std::vector<std::string>& paths);

// Neither needs to exist.
bool is_same_file(const std::string& left, const std::string& right);
bool is_standard_output(const std::optional<std::string>& path);

// Refuses a path whose writing would lose a recording.
void check_output(std::string_view flag, const std::string& path,
                  const std::vector<std::string>& inputs);

// "-" is the standard output.
void write_output(const std::string& path, std::string_view content);
void print_output(std::string_view content);

}  // namespace vramshim::report
