// The subcommands that look at running processes and groups, and change them.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace vramshim {

struct GroupChoice {
  std::vector<std::string> groups;  // names or paths; none means all that this user may see
  std::optional<std::string> user;  // whose processes and private groups
};

struct TopOptions {
  GroupChoice choice;
  bool json = false;
  bool once = false;
  std::string interval = "1s";
};

void show_top(const TopOptions& options);
void write_metrics(const GroupChoice& choice, const std::optional<std::string>& output);
void trim_all_caches(const GroupChoice& choice);

// These take exactly one group.
void set_limit(const GroupChoice& choice, const std::string& size,
               const std::optional<std::string>& device);
void trim_caches(const GroupChoice& choice);

}  // namespace vramshim
