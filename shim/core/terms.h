// The caps that bind one pool, as the knobs and the group settle them.
#pragma once

#include "base/knobs.h"
#include "tracker/account.h"

namespace vramshim {

struct Terms {
  size_t own_cap = unlimited;
  Membership* membership = nullptr;
};

// Joins the group, if there is one. If that fails, the cap is 0.
Terms settle_terms(const DeviceIdentity& device);

struct Budget {
  size_t cap = unlimited;
  size_t in_use = 0;
  size_t cached = 0;
};

// What a process that asks for `asked_cap` would find if it joined, which this does not do.
Budget prospect(const Knobs& knobs, const DeviceIdentity& device, size_t asked_cap);

// Has the group's members empty their caches. False if there is no group.
bool ask_group_to_trim();

}  // namespace vramshim
