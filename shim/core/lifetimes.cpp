#include "shim/core/lifetimes.h"

#include <set>

#include "pool/capture_gate.h"
#include "shim/core/background.h"
#include "shim/core/route.h"

namespace vramshim {
namespace {

// Each pool's fast path looks at the gate only when its quotas are renewed.
bool renew_all_pools() {
  bool are_quiet = true;
  for_each_listed_pool([&](Pool& pool, Context*) { are_quiet &= pool.renew_and_check_quiet(); });
  return are_quiet;
}

void open_gate(size_t captures_ended) {
  for (size_t i = 0; i < captures_ended; ++i) CaptureGate::end_capture();
  if (captures_ended > 0) renew_all_pools();
}

// The streams on which captures began. Each holds the gate's count up by one.
class OpenCaptures {
 public:
  static OpenCaptures& get() {
    static auto* const captures = new OpenCaptures;
    return *captures;
  }

  using Streams = std::multiset<std::pair<const DeviceContext*, StreamId>>;

  void add(Streams& begun) {
    const Lock lock(mutex_);
    streams_.merge(begun);
  }

  // With no `stream`, all of the context's.
  void end(const DeviceContext* context, std::optional<StreamId> stream) {
    size_t ended = 0;
    {
      const Lock lock(mutex_);
      std::erase_if(streams_, [&](const auto& open) {
        const bool ends =
            open.first == context && (!stream || (open.second == *stream && ended == 0));
        ended += ends ? 1 : 0;
        return ends;
      });
    }
    open_gate(ended);
  }

 private:
  Mutex mutex_;  // guards the set; nothing is called under it
  Streams streams_ GUARDED_BY(mutex_);
};

}  // namespace

Status begin_capture(Vendor& vendor, Stream stream, Call vendor_call) {
  // All that needs host memory comes first, or a shortage would leave the gate shut for good.
  OpenCaptures& captures = OpenCaptures::get();
  OpenCaptures::Streams begun{{vendor.context_of(stream), stream.id}};
  CaptureGate::begin_capture();
  CaptureGate::await_passes(&renew_all_pools);
  const Status status = vendor_call();
  if (status == success) {
    captures.add(begun);
  } else {
    open_gate(1);
  }
  return status;
}

Status end_capture(Vendor& vendor, Stream stream, Call vendor_call,
                   FunctionRef<bool(Status)> has_ended) {
  const DeviceContext* context = vendor.context_of(stream);
  const Status status = vendor_call();
  if (status == success || has_ended(status)) OpenCaptures::get().end(context, stream.id);
  return status;
}

Status destroy_stream(Vendor& vendor, Stream stream, Call vendor_call) {
  DeviceContext* context = stream.is_of_current_context() ? nullptr : vendor.context_of(stream);
  const auto destroy = [&] { return vendor.streams.destroy(stream.handle, vendor_call); };
  if (context == nullptr) return destroy();
  // First, because another thread can be given the same handle at once.
  forget_stream(context->device.pool, {context, stream.id});
  vendor.spill.forget_stream({context, stream.id});
  route->before_stream_ends({context, stream.id});
  {
    const CaptureGate::Pass pass;
    StreamUse::before_stream_destroyed(*context, stream, static_cast<bool>(pass));
  }
  const bool was_capturing = CaptureGate::capture_is_open() && vendor.is_capturing(stream);
  const Status status = destroy();
  if (status == success && was_capturing) OpenCaptures::get().end(context, stream.id);
  return status;
}

Status destroy_context(ContextLock& lock, Device* device, FunctionRef<DeviceContext*()> find,
                       Call vendor_call, FunctionRef<bool()> is_gone) {
  if (device != nullptr) route->before_context_ends(find);
  std::optional<Pool::ContextEnding> fast_path_closed;
  if (device != nullptr) fast_path_closed.emplace(device->pool);
  const ContextLock::Ending ending(lock);
  DeviceContext* found = find();
  const Status status = vendor_call();
  if (status != success || found == nullptr || !is_gone()) return status;
  DeviceContext& context = *found;
  context.mark_destroyed();
  forget_context(context.device.pool, context);
  Vendor& vendor = context.vendor;
  vendor.streams.forget(&context);
  vendor.graphs.forget_device(context.device.index);
  if (!vendor.quirks.outlives_context(Kind::pinned)) forget_context(vendor.pinned_pool(), context);
  OpenCaptures::get().end(&context, std::nullopt);
  vendor.spill.forget_context(context);
  return status;
}

}  // namespace vramshim
