// One free of a guarded block: what it waits for, and whether the block goes into quarantine.
#pragma once

#include "shim/check/quarantine.h"

namespace vramshim::check {

struct CheckedFree {
  const BlockRef& block;  // whose free the registry has begun
  const BlockInfo& core;  // as it is now
  FreeCall call;
  CallOn vendor_call;
  Quarantine& quarantine;
  Registry& registry;
  std::vector<Fault>& faults;
  bool may_keep = true;

  Status run();

 private:
  bool is_usual() const;
  Status on_stream(DeviceContext& context, DeviceContext& of_stream);
  Status plainly(DeviceContext& context);
  void cover_other_contexts(DeviceContext& context, OtherContexts rule);
  Status admit(DeviceContext& context, bool has_waited);
  Status pass_on(bool is_idle = false);
};

// A double or invalid free of a block that the checker still has.
Fault bad_free(const GuardedBlock& block, size_t offset, StackId stack);

}  // namespace vramshim::check
