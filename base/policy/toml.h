// TOML as a flat list of keys. Only its source file sees the library, which is slow to compile.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vramshim {

struct TomlKey {
  // A scalar is a string, a number or a boolean. Arrays and dates are `other`.
  enum class Type { table, scalar, other };

  std::vector<std::string> path;  // of the tables around it, and then its own name
  Type type = Type::other;
  std::string text;  // of a scalar
  unsigned line = 0;
};

struct TomlError {
  unsigned line;
  std::string description;
};

// In the order of their lines, and a table before its keys. Throws a TomlError.
std::vector<TomlKey> read_toml(std::string_view utf8);

}  // namespace vramshim
