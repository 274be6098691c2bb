// Where the program's allocations, frees and questions about pointers enter the core, whenever they
// leave the fast path. A layer that wraps the core, as the checker does, overrides these.
#pragma once

#include "shim/core/allocate.h"
#include "tracker/summary.h"

namespace vramshim {

// The program's own call for pitched memory, with this many rows.
using ObtainRows = FunctionRef<Status(size_t height, AllocResult& result)>;

class Route {
 public:
  virtual Status allocate(Vendor& vendor, const AllocArgs& args, AllocResult& result,
                          Obtain vendor_call);
  virtual Status allocate_pitched(Vendor& vendor, const AllocArgs& args, AllocResult& result,
                                  ObtainRows vendor_call);
  virtual Status allocate_on_stream(Vendor& vendor, const StreamAllocArgs& args,
                                    AllocResult& result, Obtain vendor_call);
  virtual Status free(Vendor& vendor, Address address, FreeCall call, CallOn vendor_call);
  // The block as the program knows it.
  virtual BlockInfo look_up(Vendor& vendor, Address address, uint8_t traits);

  // For blocks that the program has freed and the layer still holds. False if it let go of none.
  // It may wait for the device until `patience` is up.
  virtual bool release_withheld(Pool& /*pool*/, Nanoseconds /*patience*/) { return false; }

  // Called under no lock. `find` gives the context that may be about to end, if any.
  virtual void before_context_ends(FunctionRef<DeviceContext*()> /*find*/) {}
  virtual void before_stream_ends(StreamScope /*stream*/) {}
  virtual void before_vendor_pool_shrinks() {}
  virtual void note_rejected_handle(Address handle);
  // Returns the number of new faults, if the layer looks for any.
  virtual std::optional<size_t> examine(Nanoseconds /*patience*/) { return std::nullopt; }
  // The process's last step. It may call no driver.
  virtual void finish(Accounts /*accounts*/) {}
  // What follows the summary.
  virtual std::string summary_end(Accounts accounts, bool at_exit);

 protected:
  ~Route() = default;
};

class PlainRoute final : public Route {};

// Set once, before the process becomes active.
inline constinit PlainRoute plain_route;
inline constinit Route* route = &plain_route;

// In shim/check.
Route* make_checker();

}  // namespace vramshim
