// The route of a free, for any vendor: whether the block is cached, and behind what.
#pragma once

#include "pool/lookup.h"

namespace vramshim {

// The call that the program made, on the address given.
using CallOn = FunctionRef<Status(Address)>;

struct FreeCall {
  bool is_for_pinned = false;
  const Stream* stream = nullptr;
  bool wait_failed = false;      // already, on the fast path
  bool must_keep_error = false;  // the vendor's own free of plain memory would, and we cannot
  bool is_idle = false;          // the caller has seen the end of all work that used it
};

// Each ends a claim on a live block, and neither fails for want of host memory. `address` is as the
// program gave it.
Status free_claimed(const BlockInfo& claim, Address address, FreeCall call,
                    CallOn vendor_call) UNDER_NO_LOCK;
// `why` explains the next miss of that size, if the block could have been cached.
Status give_to_driver(const BlockInfo& claim, Call vendor_call,
                      std::optional<Miss> why = {}) UNDER_NO_LOCK;

// No vendor knows this address. Asking about it gets the vendor's own answer for a bad pointer.
Address unknown_address();

}  // namespace vramshim
