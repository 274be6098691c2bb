#include "base/policy/toml.h"

// Without string streams, whose locales every preloaded process would pay to set up.
#define TOML_FLOAT_CHARCONV 1
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 8

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

namespace vramshim {
namespace {

TomlKey describe(const toml::node& node) {
  const auto scalar = [](const auto* value) {
    return TomlKey{{}, TomlKey::Type::scalar, fmt::format("{}", value->get())};
  };
  if (node.is_string()) return scalar(node.as_string());
  if (node.is_integer()) return scalar(node.as_integer());
  if (node.is_floating_point()) return scalar(node.as_floating_point());
  if (node.is_boolean()) return scalar(node.as_boolean());
  return {{}, node.is_table() ? TomlKey::Type::table : TomlKey::Type::other, {}};
}

void add_keys(const toml::table& table, const std::vector<std::string>& path,
              std::vector<TomlKey>& keys) {
  for (const auto& [name, node] : table) {
    TomlKey key = describe(node);
    key.path = path;
    key.path.emplace_back(name.str());
    key.line = node.source().begin.line;
    keys.push_back(key);
    if (node.is_table()) add_keys(*node.as_table(), key.path, keys);
  }
}

}  // namespace

std::vector<TomlKey> read_toml(std::string_view utf8) try {
  std::vector<TomlKey> keys;
  add_keys(toml::parse(utf8), {}, keys);
  std::ranges::stable_sort(keys, {}, &TomlKey::line);
  return keys;
} catch (const toml::parse_error& error) {
  throw TomlError{error.source().begin.line, std::string(error.description())};
}

}  // namespace vramshim
