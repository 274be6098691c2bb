// The policy that this process is under, and how an edit reaches it.
#pragma once

#include <atomic>

#include "base/policy/user_policy.h"

namespace vramshim {

// Reads the files, unless it has for this path and user: then it is `follow_policy`. Throws
// std::bad_alloc if the process lacks memory or a descriptor.
const UserPolicy& load_policy(const std::string& further_path);

// Empty until one is loaded. It makes no system call, and what it returns stays valid.
const UserPolicy& policy_in_force();

// The program's thread waits for a file that is being saved. Ours comes back later, and alone asks
// a directory server again that has failed a process which can go on without it.
enum class Follower { program, background };

// Takes up an edit, unless it has a mistake. It looks once a second at most. Call it under no lock.
void follow_policy(Follower follower) noexcept;

// Until then there is nothing to do. It is in seconds, which the fast path can compare at once.
inline constinit std::atomic<time_t> next_policy_look = for_ever / second;

}  // namespace vramshim
