// One vendor's spilled memory: whether a request may go to the host, and the pool that it goes to.
#pragma once

#include <mutex>

#include "pool/free.h"

namespace vramshim {

class DeviceContext;
class Vendor;

// For a request that cannot spill, and that the driver has refused. Empty if nothing has spilled.
std::string remedy_for_full_device(const Pool& of_device);

class Spill {
 public:
  explicit Spill(Vendor& vendor) : vendor_(vendor) {}

  // As Context::spill. `owner` is the request's.
  Status allocate(DeviceContext& owner, const Request& request, AllocResult& result,
                  Refusal& refusal);
  // As free_claimed.
  Status free(const BlockInfo& claim, Address address, FreeCall call, CallOn vendor_call);

  bool holds(Address address) const;
  // What counts against HOST_LIMIT.
  size_t pinned_bytes() const;

  void forget_stream(StreamScope stream);
  // The caller has just ended it.
  void forget_context(DeviceContext& context);

 private:
  Pool& pool(const Pool& of_device);
  bool counts_as_pinned() const;
  void update_pinned_ledger(Context& context);
  bool fits_host_limit(Context& context);
  std::string remedy_for(const DeviceContext& context, size_t bytes);
  Status obtain(DeviceContext& context, const Request& request, size_t bytes, Address& base,
                std::string& cause);

  Vendor& vendor_;
  std::mutex mutex_;  // held while the pool is made
  std::atomic<Pool*> pool_ = nullptr;
};

}  // namespace vramshim
