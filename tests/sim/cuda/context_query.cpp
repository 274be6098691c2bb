// Calls on a living context: its properties, its peers, and waiting for it.
#include "capture.h"
#include "context.h"
#include "stream.h"

namespace gpusim {
namespace {

template <class T, class Read>
CUresult query(CUcontext handle, T* out, Read read) {
  Context* context;
  TRY(find_context(handle, context));
  REQUIRE(out, INVALID_VALUE);
  *out = read(*context);
  return CUDA_SUCCESS;
}

CUresult get_device_v2(CUdevice* device, CUcontext handle) {
  return query(handle, device, [](const Context& context) { return context.device; });
}

CUresult get_device(CUdevice* device) { return get_device_v2(device, nullptr); }

CUresult get_flags(unsigned* flags) {
  return query(nullptr, flags, [](const Context& context) { return context.flags; });
}

CUresult get_id(CUcontext handle, unsigned long long* id) {
  return query(handle, id, [](const Context& context) { return context.id; });
}

CUresult get_api_version(CUcontext handle, unsigned* version) {
  return query(handle, version, [](const Context&) { return 3020U; });
}

CUresult get_memory_info(size_t* free, size_t* total) {
  Context* context;
  TRY(current_context(context));
  const Memory& memory = memory_of(context->device);
  put(free, memory.free());
  put(total, memory.total);
  return CUDA_SUCCESS;
}

CUresult synchronize_v2(CUcontext handle) {
  Context* context;
  TRY(find_context(handle, context));
  TRY(forbid_captures_in(*context));
  synchronize_with(all_work(*context));
  return CUDA_SUCCESS;
}

CUresult synchronize_current() { return synchronize_v2(nullptr); }

CUresult find_pair(CUcontext handle, Context*& context, Context*& peer) {
  REQUIRE(handle, INVALID_CONTEXT);
  TRY(current_context(context));
  return find_context(handle, peer);
}

CUresult enable_peer(CUcontext handle, unsigned flags) {
  Context *context, *peer;
  TRY(find_pair(handle, context, peer));
  REQUIRE(flags == 0, INVALID_VALUE);
  REQUIRE(context->device != peer->device, PEER_ACCESS_UNSUPPORTED);
  REQUIRE(context->peers.insert(peer->id).second, PEER_ACCESS_ALREADY_ENABLED);
  return CUDA_SUCCESS;
}

CUresult disable_peer(CUcontext handle) {
  Context *context, *peer;
  TRY(find_pair(handle, context, peer));
  REQUIRE(context->peers.erase(peer->id) != 0, PEER_ACCESS_NOT_ENABLED);
  return CUDA_SUCCESS;
}

}  // namespace

EXPORT(cuCtxGetDevice, 2000, get_device, 1);
EXPORT(cuCtxGetDevice_v2, 13000, get_device_v2, 2);
EXPORT(cuCtxGetFlags, 7000, get_flags, 1);
EXPORT(cuCtxGetId, 12000, get_id, 2);
EXPORT(cuCtxGetApiVersion, 3020, get_api_version, 2);
EXPORT(cuMemGetInfo_v2, 3020, get_memory_info, 2);
EXPORT(cuCtxSynchronize, 2000, synchronize_current, 0);
EXPORT(cuCtxSynchronize_v2, 13000, synchronize_v2, 1);
EXPORT(cuCtxEnablePeerAccess, 4000, enable_peer, 2);
EXPORT(cuCtxDisablePeerAccess, 4000, disable_peer, 1);

}  // namespace gpusim
