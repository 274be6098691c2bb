// The policy files: their mistakes, and what they come to for whom.
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/policy/unix_user.h"
#include "base/policy/user_policy.h"
#include "base/wording.h"
#include "cli/doctor/checks.h"

namespace vramshim {
namespace {

using Scope = PolicySection::Scope;

// Root can read what the users' jobs cannot.
void check_file(Findings& findings, const PolicyFile& file) {
  for (const std::string& mistake : file.mistakes) findings.add(Finding::problem, "{}", mistake);
  struct stat status{};
  if (!file.mistakes.empty() || stat(file.path.c_str(), &status) != 0) return;
  if (file.path == machine_policy_path && (status.st_mode & S_IROTH) == 0) {
    findings.add(Finding::problem,
                 "not everyone may read {0}, and those who may not are refused: chmod a+r {0}",
                 file.path);
  } else if (file.sections.empty()) {
    findings.add(Finding::note, "{} sets nothing", file.path);
  } else {
    findings.add(Finding::ok, "{} is valid", file.path);
  }
}

std::string describe_caps(std::span<const PolicyCap> caps) {
  std::vector<std::string> each;
  for (const auto& [amount, place] : caps) {
    each.push_back(fmt::format("{} ({})", amount_text(amount), place));
  }
  return caps.empty() ? "none" : (caps.size() > 1 ? "the lowest of " : "") + joined(each, ", ");
}

void show(Findings& findings, const std::string& whom, const UserPolicy& policy) {
  findings.add(Finding::fact, "{}:", whom);
  for (const std::string& mistake : policy.mistakes) findings.add(Finding::problem, "{}", mistake);
  findings.add(Finding::fact, "  limit = {}", describe_caps(policy.caps));
  if (!policy.host_caps.empty()) {
    findings.add(Finding::fact, "  host_limit = {}", describe_caps(policy.host_caps));
  }
  for (const auto& [name, rule] : policy.defaults) {
    findings.add(Finding::fact, "  {} = {} ({})", lowercase(name), rule.value, rule.place);
  }
}

void show_section(Findings& findings, std::span<const PolicyFile> files,
                  const PolicySection& section) {
  if (section.scope == Scope::user) {
    // A job knows its user by one name, where the database may also answer to others.
    const auto user = user_id(section.name);
    if (user && (section.name == user_name_of(*user) || section.name == std::to_string(*user))) {
      return show(findings, "user " + section.name, policy_for_user(files, *user));
    }
    return findings.add(Finding::problem, "{}: there is no user '{}', so this applies to nobody{}",
                        section.place, section.name,
                        user ? fmt::format("; write '{}'", user_name_of(*user)) : "");
  }
  if (!unix_group_id(section.name)) {
    return findings.add(Finding::problem, "{}, so any cap there holds for everyone",
                        fault_in_name(section));
  }
  show(findings, "members of " + section.name, policy_of_sections(files, [&](const auto& other) {
         return other.scope == Scope::unix_group && other.name == section.name;
       }));
}

void show_sections(Findings& findings, std::span<const PolicyFile> files) {
  show(findings, "by default", policy_of_sections(files, [](const auto&) { return false; }));
  std::set<std::pair<Scope, std::string>> shown;
  for (const PolicyFile& file : files) {
    for (const PolicySection& section : file.sections) {
      if (section.scope == Scope::everyone || !shown.emplace(section.scope, section.name).second)
        continue;
      try {
        show_section(findings, files, section);
      } catch (const LookupError& error) {
        findings.add(Finding::problem, "{}: {}", section.place, error.what());
      }
    }
  }
}

}  // namespace

void check_policy(Findings& findings, std::optional<uid_t> user) {
  findings.section("Policy");
  const std::vector<PolicyFile> files = read_policy_files();
  if (files.empty()) {
    return findings.add(Finding::fact, "none: there is no {}", machine_policy_path);
  }
  for (const PolicyFile& file : files) check_file(findings, file);
  if (std::ranges::any_of(files, [](const auto& file) { return !file.mistakes.empty(); })) {
    return findings.add(Finding::fact,
                        "new processes are refused GPU memory; running ones keep their policy");
  }
  if (!user) show_sections(findings, files);
  const uid_t whom = user.value_or(user_outside_namespace(geteuid()));
  try {
    const std::string name = user_name_of(whom);
    show(findings, user ? "user " + name : fmt::format("you ({})", name),
         policy_for_user(files, whom));
  } catch (const LookupError& error) {
    findings.add(Finding::problem, "{}", error.what());
  }
}

}  // namespace vramshim
