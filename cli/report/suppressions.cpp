#include "cli/report/suppressions.h"

#include <fmt/core.h>

#include <cstring>
#include <fstream>

#include "base/text.h"
#include "cli/command.h"

namespace vramshim::report {
namespace {

constexpr size_t largest_file = MiB;

std::string_view trimmed(std::string_view line) {
  for (std::string_view before; before.size() != line.size() || before.data() == nullptr;) {
    before = line;
    for (const std::string_view space : {" ", "\t", "\xc2\xa0"}) {
      if (line.starts_with(space)) line.remove_prefix(space.size());
      if (line.ends_with(space)) line.remove_suffix(space.size());
    }
  }
  return unwrapped(line);
}

}  // namespace

Suppressions::Suppressions(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) read(path);
}

void Suppressions::read(const std::string& path) {
  const auto refuse = [&](std::string_view fault) {
    return CommandError(fmt::format("--suppress: '{}' {}", path, fault));
  };
  std::string bytes(largest_file + 1, '\0');
  errno = 0;
  std::ifstream file(path);
  file.read(bytes.data(), std::ssize(bytes));
  if (!file.is_open() || file.bad())
    throw refuse(fmt::format("cannot be read: {}", std::strerror(errno)));
  bytes.resize(file.gcount());
  const bool is_too_large = bytes.size() > largest_file;
  const std::string text = as_utf8(bytes);
  if (is_too_large || text.find('\0') != std::string::npos) {
    throw refuse(
        fmt::format("is not a list of patterns: give text of up to {}, with one on each line",
                    format_size(largest_file)));
  }

  size_t number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    const std::string_view line = rest.substr(0, end);
    rest.remove_prefix(std::min(end + (rest.substr(end).starts_with("\r\n") ? 2 : 1), rest.size()));
    ++number;
    std::string_view pattern = trimmed(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
    if (pattern.empty() || pattern.starts_with('#')) continue;
    if (pattern.starts_with("leak:") && !pattern.starts_with("leak::"))
      pattern = trimmed(pattern.substr(5));
    if (pattern.find_first_not_of("*^$") == pattern.npos) {
      throw refuse(fmt::format("has '{}' on line {}, which would match every site", line, number));
    }
    patterns_.push_back({Pattern(pattern)});
  }
}

bool Suppressions::match(const Profile::Location& location) {
  bool found = false;
  for (auto& [pattern, is_used] : patterns_) {
    if (pattern.matches(location.function, location.library, location.file, location.line)) {
      found = is_used = true;
    }
  }
  return found;
}

bool Suppressions::match(const Profile& profile, uint32_t site) {
  if (patterns_.empty()) return false;
  by_location_.resize(profile.locations.size());
  bool found = false;
  for (const uint32_t frame : profile.sites[site].frames) {
    std::optional<bool>& known = by_location_[frame];
    if (!known) known = match(profile.locations[frame]);
    found |= *known;
  }
  return found;
}

std::vector<std::string> Suppressions::unused() const {
  std::vector<std::string> texts;
  for (const auto& [pattern, is_used] : patterns_) {
    if (!is_used) texts.push_back(pattern.text());
  }
  return texts;
}

}  // namespace vramshim::report
