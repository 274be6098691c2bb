// The cap that the machine's policy gives this user: put on each pool, and kept up to date.
//
// The user's processes count their memory in a group file of their own, beside any group that each
// is in. That file holds no cap, since each process reads the policy itself.
#pragma once

#include "base/knobs.h"
#include "shim/core/limits.h"

namespace vramshim {

// For when a pool has been listed, and before it is used.
void put_user_cap_on_pools() noexcept;

// Takes up an edit of the policy. Call it under no lock of a pool. From the first miss on, it also
// starts the thread that answers the user's other processes, once there is a cap.
void follow_user_cap();
void follow_user_cap_at_miss();

// What this process would find under the user's cap, which it does not join. `device` may have no
// UUID, and then only the cap is told.
Budget user_prospect(const DeviceIdentity& device);

}  // namespace vramshim
