// Host memory that a device can reach, for requests that the device has no room for.
//
// These blocks have a pool of their own, whose cap is the SPILL knob and whose cache keeps nothing
// idle. So no device's ledger counts them, no request that fits ever meets one, and one that is
// freed on a stream waits for that stream as any other block does.
#pragma once

#include "pool/backend.h"
#include "pool/policy.h"

namespace vramshim {

class SpilledBlocks final : public Backend {
 public:
  explicit SpilledBlocks(Pool& pool) : Backend(pool, true) {}

  // It has no vendor's pool to read.
  std::unique_lock<std::mutex> prepare(Attempt& /*attempt*/) UNDER_NO_LOCK override { return {}; }
  bool plan(Attempt& attempt) UNDER_POOL_LOCK override;
  Status release(const Block& block, bool may_wait) UNDER_NO_LOCK override;
};

// For that pool, from the policy of a device's.
Policy spill_policy(const Policy& of_device);

// What to ask of that pool, for a request that a device's has refused.
Request spill_request(const Request& refused, Context& context, Obtain obtain);

}  // namespace vramshim
