// Routes a program's allocation, for any vendor. `vendor_call` is the call that it made. With no
// usable context that is all that happens, and the vendor gives its own error.
#pragma once

#include "shim/core/vendor.h"

namespace vramshim {

// The context of this thread's last allocation, for the fast path to bind to.
inline constinit thread_local DeviceContext* last_allocated_in = nullptr;

struct AllocArgs {
  Kind kind = Kind::device;
  size_t bytes = 0;
  Shape shape{};
  bool ignores_captures = false;
};

Status allocate(Vendor& vendor, const AllocArgs& args, AllocResult& result, Obtain vendor_call);

AllocArgs pitched_args(const Vendor& vendor, size_t width, size_t height, size_t depth);

struct StreamAllocArgs {
  size_t bytes = 0;
  Stream stream;
  void* vendor_pool = nullptr;  // if the program named one
  bool prefers_our_pool = false;
};

Status allocate_on_stream(Vendor& vendor, const StreamAllocArgs& args, AllocResult& result,
                          Obtain vendor_call);

// For memory on a named device, or with a context already found.
Status charge(Vendor& vendor, Pool& pool, Request request, AllocResult& result);

// For calls whose device memory we do not charge: if one runs out of memory, the cache is given
// back and it is made again. Mostly only the driver knows what it asks for.
Status with_room_made(Vendor& vendor, Call call, const AllocArgs& args = {});

// Ours and the group's. False if there was certainly nothing to give back.
bool release_device_caches(Vendor& vendor);
// False if none answered.
bool release_other_processes_caches(Vendor& vendor);

// For such a call, once it has run out of memory for good.
void explain_refused_call(Vendor& vendor, const AllocArgs& args = {});

}  // namespace vramshim
