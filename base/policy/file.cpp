#include "base/policy/file.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "base/descriptor.h"
#include "base/policy/toml.h"
#include "base/text.h"
#include "base/wording.h"

namespace vramshim {
namespace {

constexpr size_t largest_policy = MiB;
constexpr std::string_view section_forms = "[default], [unix-groups.NAME] or [users.NAME]";

// People copy a knob's name from its flag or its variable.
std::string plain_key(std::string_view key) {
  std::string name = lowercase(key);
  std::ranges::replace(name, '-', '_');
  return name.starts_with(lowercase(knob_prefix)) ? name.substr(knob_prefix.size()) : name;
}

const KnobSpec& nearest_knob(const std::string& key) {
  return *std::ranges::min_element(knob_table(), {}, [&](const KnobSpec& knob) {
    return edit_distance(key.substr(0, 64), lowercase(knob.name));
  });
}

bool is_knob(std::string_view key) {
  return lowercase(nearest_knob(plain_key(key)).name) == plain_key(key);
}

std::optional<PolicySection::Scope> scope_named(std::string_view key) {
  using enum PolicySection::Scope;
  const std::string name = plain_key(key);
  if (name == "default") return everyone;
  if (name == "unix_groups") return unix_group;
  return name == "users" ? std::optional(user) : std::nullopt;
}

// Empty if there is none. Two forms of a job's cap would lift a user's by surprise.
std::string fault_of(const KnobSpec& knob, std::string_view value) {
  const bool is_limit = knob.name == "LIMIT";
  const bool is_cap = is_limit || knob.name == "HOST_LIMIT";
  const auto amount = parse_amount(value);
  if (is_cap && amount && !amount->is_share() && amount->bytes == 0) {
    return R"(write "none" for no cap, or "1B" for no memory)";
  }
  if (is_limit && value.find('=') != std::string_view::npos) {
    return "give one size or share, since each job numbers the devices in its own way";
  }
  if (Knobs alone; !value.empty() && knob.parse(value, alone)) return {};
  return is_limit ? R"(give a size ("8GiB"), a share ("25%") or "none")" : knob.advice(value);
}

class PolicyParser {
 public:
  explicit PolicyParser(PolicyFile& file) : file_(file) {}

  void add(const TomlKey& key) {
    const std::vector<std::string> table(key.path.begin(), key.path.end() - 1);
    if (!table.empty() && !headings_.contains(table)) return;  // its table is the mistake
    const auto scope = scope_named(key.path.front());
    const bool is_default = scope == PolicySection::Scope::everyone;
    const bool is_in_section = table.size() >= (is_default ? 1 : 2);
    if (key.type == TomlKey::Type::table && !(is_in_section && is_knob(key.path.back()))) {
      if (!scope) {
        complain(key.line, "[{:.80}] is not a section: write {}", key.path[0], section_forms);
      } else if (is_default && is_in_section) {
        complain(key.line, "[default] cannot hold a table such as '{:.80}'", key.path[1]);
      } else {
        headings_[key.path] = key.line;
      }
    } else if (scope && is_in_section) {
      add_rule(section(*scope, table), key);
    } else {
      complain(key.line, "'{:.80}' must stand under a heading: {}", key.path.back(), section_forms);
    }
  }

  template <class... Args>
  void complain(unsigned line, fmt::format_string<Args...> format, Args&&... args) {
    file_.mistakes.push_back(place(line) + ": " + fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  std::string place(unsigned line) const { return fmt::format("{}, line {}", file_.path, line); }

  PolicySection& section(PolicySection::Scope scope, const std::vector<std::string>& table) {
    // [users.ada.lovelace] is a table in a table to TOML, and one name to its writer.
    const std::string name = joined(std::span(table).subspan(1), ".");
    const auto known = std::ranges::find_if(file_.sections, [&](const PolicySection& section) {
      return section.scope == scope && section.name == name;
    });
    if (known != file_.sections.end()) return *known;
    return file_.sections.emplace_back(PolicySection{scope, name, place(headings_[table]), {}});
  }

  void add_rule(PolicySection& section, const TomlKey& key) {
    const std::string& typed = key.path.back();
    const KnobSpec& knob = nearest_knob(plain_key(typed));
    const std::string name = lowercase(knob.name);
    if (!is_knob(typed)) {
      return complain(key.line, "'{:.80}' is not a knob; the nearest is {}", typed, name);
    }
    if (std::ranges::count(section.rules, &knob, &PolicyRule::knob) > 0) {
      return complain(key.line, "{} is set twice in one section", name);
    }
    if (key.type != TomlKey::Type::scalar) {
      return complain(key.line, "{} takes one value, in quotes", name);
    }
    const std::string_view value = unwrapped(key.text);
    if (const std::string fault = fault_of(knob, value); !fault.empty()) {
      return complain(key.line, "{} = '{:.200}' is not valid: {}", name, value, fault);
    }
    section.rules.push_back({&knob, std::string(value), place(key.line)});
  }

  PolicyFile& file_;
  std::map<std::vector<std::string>, unsigned> headings_;  // the lines of the sound ones
};

// The library's words for the commonest slips are of numbers and of characters.
std::string_view syntax_advice(std::string_view text, unsigned line) {
  for (; line > 1 && text.find('\n') != std::string_view::npos; --line) {
    text.remove_prefix(text.find('\n') + 1);
  }
  text = text.substr(0, text.find_first_of("#\n"));
  if (unwrapped(text).starts_with('[')) return {};
  const bool lacks_quotes = text.find_first_of("\"'") == std::string_view::npos;
  return lacks_quotes ? R"(; write a setting as limit = "8GiB", in straight quotes)" : "";
}

}  // namespace

PolicyFile parse_policy(std::string path, std::string_view bytes) {
  PolicyFile file{std::move(path), {}, {}};
  PolicyParser parser(file);
  const std::string text = as_utf8(bytes);
  file.is_blank = text.find_first_not_of(" \t\r\n") == std::string::npos;
  try {
    for (const TomlKey& key : read_toml(text)) parser.add(key);
  } catch (const TomlError& error) {
    parser.complain(error.line, "this is not TOML ({}){}", error.description,
                    syntax_advice(text, error.line));
  }
  return file;
}

// A link that leads nowhere is a policy that cannot be read.
std::vector<std::string> policy_paths(const std::string& further) {
  std::vector<std::string> paths;
  if (struct stat status{}; lstat(machine_policy_path, &status) == 0) {
    paths.emplace_back(machine_policy_path);
  }
  if (!further.empty() && std::ranges::count(paths, further) == 0) paths.push_back(further);
  return paths;
}

std::string further_policy_path(std::string_view value) {
  value = unwrapped(value);
  if (value.empty() || means_none(value)) return {};
  std::string path = as_path(value);
  if (path.starts_with('/')) return path;
  static const char* const folder = getcwd(nullptr, 0);
  return folder != nullptr ? fmt::format("{}/{}", folder, path) : path;
}

PolicyFile read_policy_file(const std::string& path) {
  const auto unreadable = [&](std::string_view why) {
    return PolicyFile{path, {}, {fmt::format("{} cannot be read: {}", path, why)}};
  };
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (file < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) throw std::bad_alloc();
  struct stat status{};
  if (file < 0 || fstat(file, &status) != 0) return unreadable(std::strerror(errno));
  if (!S_ISREG(status.st_mode)) return unreadable("it is not a regular file");
  if (static_cast<size_t>(status.st_size) > largest_policy) return unreadable("it is over 1 MiB");
  std::string bytes(status.st_size, '\0');
  const ssize_t length = read(file, bytes.data(), bytes.size());
  if (length < 0) return unreadable(std::strerror(errno));
  return parse_policy(path, std::string_view(bytes).substr(0, length));
}

}  // namespace vramshim
