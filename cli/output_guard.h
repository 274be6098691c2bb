// A flag that takes a file is easily given the program, or its input, by mistake.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "cli/command.h"

namespace vramshim {

inline void refuse_to_replace_program(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return;
  std::array<char, 4> start{};
  if (std::FILE* file = std::fopen(path.c_str(), "re")) {
    std::ignore = std::fread(start.data(), 1, start.size(), file);
    std::fclose(file);
  }
  const std::string_view magic(start.data(), start.size());
  const auto is_its_ending = [&](const char* ending) { return path.ends_with(ending); };
  if (magic.starts_with("#!") || magic == "\177ELF" ||
      std::ranges::any_of(std::array{".py", ".sh", ".c", ".cpp", ".cu", ".hip"}, is_its_ending)) {
    throw CommandError(
        fmt::format("'{}' is a program, and is left alone: give a file for the output", path));
  }
}

}  // namespace vramshim
