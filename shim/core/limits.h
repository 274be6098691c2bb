// The caps that bind one pool, as the knobs and the group settle them.
#pragma once

#include "base/knobs.h"
#include "tracker/account.h"

namespace vramshim {

struct Limits {
  size_t own_cap = unlimited;
  Membership* membership = nullptr;
};

size_t cap_asked_for(const Cap& limit, const DeviceIdentity& device);

// Joins the group, if there is one. A bad file gives a cap of 0, and a file system that cannot hold
// a group gives a cap for this process alone. A passing shortage throws std::bad_alloc, so that the
// call fails as out of memory and the next one tries again.
Limits settle_limits(const DeviceIdentity& device);

struct Budget {
  size_t cap = unlimited;
  size_t in_use = 0;
  size_t cached = 0;
};

// What a process that asks for `asked_cap` would find if it joined, which this does not do.
Budget prospect(const Knobs& knobs, const DeviceIdentity& device, size_t asked_cap);

// A program that sizes itself by a mistyped cap or policy may give up before it allocates.
void explain_cap_of_nothing();

// Has the group's members empty their caches. False if there is no group.
bool ask_group_to_trim();

}  // namespace vramshim
