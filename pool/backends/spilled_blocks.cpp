#include "pool/backends/spilled_blocks.h"

#include "pool/attempt.h"
#include "pool/capture_gate.h"

namespace vramshim {

bool SpilledBlocks::plan(Attempt& attempt) {
  const size_t size = pool_.charge_for(attempt.request);
  attempt.plan = {.needed = size, .least_asked = size};
  return true;
}

// No vendor documents a stream-ordered free of such memory.
Status SpilledBlocks::release(const Block& block, bool /*may_wait*/) {
  return Backend::release(block, true);
}

Policy spill_policy(const Policy& of_device) {
  Policy policy;
  policy.holds_spills = true;
  policy.rounding = {.small_step = Block::page};
  policy.cache = policy.kept_idle = 0;
  policy.free_waits = of_device.free_waits;
  policy.clock = of_device.clock;
  policy.start_decay = of_device.start_decay;
  policy.watch_for_stalls = of_device.watch_for_stalls;
  policy.release_withheld = of_device.release_withheld;
  return policy;
}

Request spill_request(const Request& refused, Context& context, Obtain obtain) {
  return {.context = &context,
          .kind = refused.kind == Kind::vendor_pool ? Kind::stream_ordered : refused.kind,
          .bytes = refused.bytes,
          .obtain = obtain,
          .shape = refused.shape,
          .stream = refused.stream,
          .stack = refused.stack,
          // Only the vendor can tell whether an open capture forbids the call.
          .may_reuse = refused.is_allowed_in_capture() || !CaptureGate::capture_is_open()};
}

}  // namespace vramshim
