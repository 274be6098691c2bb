// The caps that bind one pool, as the knobs and the group settle them.
#pragma once

#include "tracker/account.h"

namespace vramshim {

struct Terms {
  size_t own_cap = unlimited;
  Membership* membership = nullptr;
};

// Joins the group, if there is one. If that fails, the cap is 0.
Terms settle_terms(const DeviceIdentity& device);

}  // namespace vramshim
