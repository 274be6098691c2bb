#include "shim/core/route.h"

#include "base/log.h"
#include "tracker/spills.h"

namespace vramshim {
namespace {

[[gnu::cold]] void warn_of_bad_free(Address address) try {
  static constinit std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  log(LogLevel::warn,
      "a double or invalid free of {:#x}; `vramshim check` names the lines of each such fault",
      address);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the free keeps its own result
}

}  // namespace

Status Route::allocate(Vendor& vendor, const AllocArgs& args, AllocResult& result,
                       Obtain vendor_call) {
  return vramshim::allocate(vendor, args, result, vendor_call);
}

Status Route::allocate_pitched(Vendor& vendor, const AllocArgs& args, AllocResult& result,
                               ObtainRows vendor_call) {
  return vramshim::allocate(vendor, args, result, [&](size_t, AllocResult& made) {
    return vendor_call(args.shape.height, made);
  });
}

Status Route::allocate_on_stream(Vendor& vendor, const StreamAllocArgs& args, AllocResult& result,
                                 Obtain vendor_call) {
  return vramshim::allocate_on_stream(vendor, args, result, vendor_call);
}

Status Route::free(Vendor& vendor, Address address, FreeCall call, CallOn vendor_call) {
  const auto [status, is_bad] = vendor.free_memory(address, call, vendor_call);
  if (is_bad) warn_of_bad_free(address);
  return status;
}

void Route::note_rejected_handle(Address handle) { warn_of_bad_free(handle); }

BlockInfo Route::look_up(Vendor& vendor, Address address, uint8_t traits) {
  return vramshim::look_up(vendor.addresses, address, traits);
}

std::string Route::summary_end(Accounts accounts, bool at_exit) {
  std::string text;
  for (const Account* account : accounts)
    text += spill_sites_text(*account) + owners_text(*account, at_exit);
  return text;
}

}  // namespace vramshim
