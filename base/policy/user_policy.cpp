#include "base/policy/user_policy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/policy/unix_user.h"

namespace vramshim {
namespace {

// For each knob, the rules of the highest rank. Only Unix groups are likely to give several.
using RankedRules = std::map<std::string_view, std::vector<const PolicyRule*>>;

RankedRules ranked_rules(const PolicyFile& file, FunctionRef<bool(const PolicySection&)> applies) {
  using enum PolicySection::Scope;
  RankedRules ranked;
  for (const auto scope : {user, unix_group, everyone}) {
    RankedRules of_scope;
    for (const PolicySection& section : file.sections) {
      if (section.scope != scope || (scope != everyone && !applies(section))) continue;
      for (const PolicyRule& rule : section.rules) of_scope[rule.knob->name].push_back(&rule);
    }
    ranked.merge(of_scope);  // which keeps what is there
  }
  return ranked;
}

void add_what_counts(const RankedRules& ranked, UserPolicy& policy) {
  const auto managed = ranked.find("MANAGED");
  policy.counts_managed |= managed == ranked.end() || managed->second.back()->alone().count_managed;
  if (ranked.contains("OVERHEAD")) policy.overheads.push_back(*ranked.at("OVERHEAD").back());
}

void add_caps(const PolicyRule& rule, UserPolicy& policy) {
  const Knobs alone = rule.alone();
  if (const auto& cap = alone.limit.everywhere) policy.caps.push_back({*cap, rule.place});
  if (const auto& cap = alone.host_limit.everywhere) policy.host_caps.push_back({*cap, rule.place});
}

// Those of an unknown Unix group's caps that would bind the user as a member.
void add_caps_of(const PolicySection& unknown, const UserPolicy& as_member, UserPolicy& policy) {
  bool has_added = false;
  for (const auto caps : {&UserPolicy::caps, &UserPolicy::host_caps}) {
    for (const PolicyCap& cap : as_member.*caps) {
      if (std::ranges::count(unknown.rules, cap.place, &PolicyRule::place) == 0) continue;
      (policy.*caps).push_back(cap);
      has_added = true;
    }
  }
  if (!has_added) return;
  policy.counts_managed |= as_member.counts_managed;
  policy.warnings.push_back(fmt::format(
      "{}: there is no Unix group '{}', so its cap holds for everyone until that is corrected",
      unknown.place, unknown.name));
}

}  // namespace

const PolicyCap* UserPolicy::lowest_cap(size_t device_total) const {
  const auto bytes = [&](const PolicyCap& cap) { return cap.amount.of(device_total); };
  return caps.empty() ? nullptr : &*std::ranges::min_element(caps, {}, bytes);
}

size_t UserPolicy::cap(size_t device_total) const {
  if (!mistakes.empty()) return 0;
  return caps.empty() ? unlimited : lowest_cap(device_total)->amount.of(device_total);
}

UserPolicy policy_of_sections(std::span<const PolicyFile> files,
                              FunctionRef<bool(const PolicySection&)> applies) {
  UserPolicy policy;
  for (const PolicyFile& file : files) {
    policy.mistakes.insert(policy.mistakes.end(), file.mistakes.begin(), file.mistakes.end());
    if (file.is_blank) policy.warnings.push_back(file.path + " is empty, so it sets no cap");
    const RankedRules ranked = ranked_rules(file, applies);
    const size_t earlier_caps = policy.caps.size();
    for (const auto& [name, rules] : ranked) {
      if (name == "LIMIT" || name == "HOST_LIMIT") {
        for (const PolicyRule* rule : rules) add_caps(*rule, policy);
      } else {
        policy.defaults[name] = *rules.back();
      }
    }
    if (policy.caps.size() > earlier_caps) add_what_counts(ranked, policy);
  }
  if (!policy.mistakes.empty()) {
    policy.counts_managed = true;  // for when it is corrected
    policy.defaults.erase("LOG");
  }
  return policy;
}

std::string fault_in_name(const PolicySection& section) {
  using enum PolicySection::Scope;
  if (section.scope == everyone || (section.scope == user ? user_id : unix_group_id)(section.name))
    return {};
  return fmt::format("{}: there is no {} '{}'", section.place,
                     section.scope == user ? "user" : "Unix group", section.name);
}

// Only what a section needs is looked up, and of the users only this one: each question may go to
// a directory server.
UserPolicy policy_for_user(std::span<const PolicyFile> files, uid_t user,
                           const UserPolicy& earlier) {
  const std::string number = std::to_string(user);
  std::optional<std::string> found_name;
  const auto look_up_name = [&] {
    if (!found_name) found_name = user_name_of(user);
    return *found_name;
  };
  std::optional<std::string> name;
  std::optional<std::vector<gid_t>> groups;
  std::vector<const PolicySection*> unknown_groups;
  const PolicySection* asked_about = nullptr;
  std::map<std::string, bool> memberships = earlier.memberships;
  const auto is_own = [&](const PolicySection& section) {
    if (section.scope != PolicySection::Scope::user) return false;
    if (!name) name = look_up_name();
    if (name == number && !earlier.user_name.empty()) name = earlier.user_name;
    return section.name == *name || section.name == number;
  };
  try {
    UserPolicy policy = policy_of_sections(files, [&](const PolicySection& section) {
      asked_about = &section;
      if (section.scope == PolicySection::Scope::user) return is_own(section);
      if (!groups) groups = unix_groups_of(user);
      const auto group = unix_group_id(section.name);
      const auto known = memberships.find(section.name);
      // The groups of a user who cannot be found are not known either.
      if (known != memberships.end() && (!group || look_up_name() == number)) return known->second;
      if (group) return memberships[section.name] = std::ranges::count(*groups, *group) > 0;
      unknown_groups.push_back(&section);
      return false;
    });
    policy.user_name = name.value_or(earlier.user_name);
    policy.memberships = memberships;
    policy.has_unknown_name = name == number || !unknown_groups.empty();
    // Anyone may be a member of a group that has never been found.
    for (const PolicySection* unknown : unknown_groups) {
      const UserPolicy as_member = policy_of_sections(
          files, [&](const PolicySection& other) { return &other == unknown || is_own(other); });
      add_caps_of(*unknown, as_member, policy);
    }
    return policy;
  } catch (const LookupError& error) {
    UserPolicy unknown;
    unknown.mistakes.push_back(fmt::format("{}: {}", asked_about->place, error.what()));
    unknown.counts_managed = true;
    return unknown;
  }
}

std::vector<PolicyFile> read_policy_files() {
  const char* further = std::getenv(policy_variable);
  std::vector<PolicyFile> files;
  for (const std::string& path : policy_paths(further_policy_path(further ? further : ""))) {
    files.push_back(read_policy_file(path));
  }
  return files;
}

}  // namespace vramshim
