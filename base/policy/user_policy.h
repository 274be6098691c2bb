// What the policy files come to for one user.
#pragma once

#include <sys/types.h>

#include <map>
#include <span>

#include "base/function_ref.h"
#include "base/policy/file.h"

namespace vramshim {

struct PolicyCap {
  Amount amount;
  std::string place;
};

struct UserPolicy {
  // The lowest binds. Which that is can depend on the device, since a share may stand beside a
  // size.
  std::vector<PolicyCap> caps;
  std::vector<PolicyCap> host_caps;                 // for each process
  std::map<std::string_view, PolicyRule> defaults;  // of the other knobs, by name
  // What the files that set a cap count against it. A job may count more, but not less.
  bool counts_managed = false;
  std::vector<PolicyRule> overheads;
  std::vector<std::string> mistakes;  // while there is one, the cap is 0
  std::vector<std::string> warnings;
  // A directory server that is down can pass for "no such name", so its answers are remembered.
  std::string user_name;
  std::map<std::string, bool> memberships;  // of the Unix groups that the files name
  bool has_unknown_name = false;

  bool has_cap() const { return !caps.empty() || !mistakes.empty(); }
  // For all of the user's processes together.
  size_t cap(size_t device_total) const;
  const PolicyCap* lowest_cap(size_t device_total) const;  // or null
};

// `files` are in the order of `policy_paths`. A later one outranks an earlier one's defaults, and
// can only lower its caps. `earlier` answers for the names that cannot be found now.
UserPolicy policy_for_user(std::span<const PolicyFile> files, uid_t user,
                           const UserPolicy& earlier = {});

// The same for someone to whom just the sections that `applies` accepts apply.
UserPolicy policy_of_sections(std::span<const PolicyFile> files,
                              FunctionRef<bool(const PolicySection&)> applies);

// What is wrong with a section whose user or Unix group does not exist, or else nothing. Throws a
// LookupError.
std::string fault_in_name(const PolicySection& section);

// The machine's file, and the one that VRAMSHIM_POLICY names.
std::vector<PolicyFile> read_policy_files();

}  // namespace vramshim
