// One policy file, read and checked: knobs for everyone, for Unix groups and for users.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/knobs.h"

namespace vramshim {

constexpr const char* machine_policy_path = "/etc/vramshim.toml";
// Names a further file.
constexpr const char* policy_variable = "VRAMSHIM_POLICY";

struct PolicyRule {
  const KnobSpec* knob = nullptr;
  std::string value;  // which the knob takes
  std::string place;  // "/etc/vramshim.toml, line 3"

  // The usual knobs, with just this one changed.
  Knobs alone() const {
    Knobs knobs;
    knob->parse(value, knobs);
    return knobs;
  }
};

struct PolicySection {
  enum class Scope { everyone, unix_group, user };  // in order of rank

  Scope scope = Scope::everyone;
  std::string name;  // or a number
  std::string place;
  std::vector<PolicyRule> rules;
};

struct PolicyFile {
  std::string path;
  std::vector<PolicySection> sections;  // as they are written
  std::vector<std::string> mistakes;    // each starts with its place
  bool is_blank = false;                // as a full disk or a slow copy leaves it
};

PolicyFile parse_policy(std::string path, std::string_view bytes);

// Those that apply here: the machine's if it exists, and then `further` unless that is empty.
std::vector<std::string> policy_paths(const std::string& further);

// The file that the variable's value names, or nothing. A relative path starts from the folder in
// which this process first asked about one.
std::string further_policy_path(std::string_view value);

// A file that cannot be read has a mistake. Throws std::bad_alloc if no descriptor is free.
PolicyFile read_policy_file(const std::string& path);

}  // namespace vramshim
