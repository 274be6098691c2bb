// The policy that this process is under, and how an edit reaches it.
#pragma once

#include "base/policy/user_policy.h"

namespace vramshim {

// Reads the files, unless it has for this path and user: then it is `follow_policy`. Throws
// std::bad_alloc if the process lacks memory or a descriptor.
const UserPolicy& load_policy(const std::string& further_path);

// Empty until one is loaded. It makes no system call, and what it returns stays valid.
const UserPolicy& policy_in_force();

// Takes up an edit, unless it has a mistake. It looks once a second at most, and waits a moment for
// a file that is still being saved, so call it under no lock. True if the policy has changed.
bool follow_policy() noexcept;

}  // namespace vramshim
