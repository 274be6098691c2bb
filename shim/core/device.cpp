#include "shim/core/device.h"

#include "pool/capture_gate.h"
#include "shim/core/decay.h"
#include "shim/core/interposer.h"
#include "shim/core/limits.h"
#include "shim/core/overhead.h"
#include "shim/core/process.h"
#include "shim/core/reclaim.h"
#include "shim/core/retries.h"
#include "shim/core/route.h"
#include "shim/core/user_cap.h"
#include "shim/core/watchdog.h"
#include "tracker/board/publisher.h"

namespace vramshim {

Pool make_pool(AddressMap& addresses, const DeviceIdentity& identity, Rounding rounding) {
  const Limits limits = settle_limits(identity);
  Policy policy = policy_for(process::knobs(), identity, rounding);
  if (process::knobs().decay != 0) policy.start_decay = start_decay_thread;
  policy.before_miss = follow_user_cap_at_miss;
  policy.watch_for_stalls = start_watchdog;
  policy.ask_other_processes = [](const DeviceIdentity& device, Nanoseconds deadline,
                                  FunctionRef<size_t()> shortfall) {
    return ask_other_processes(bit_of(device), deadline, shortfall);
  };
  policy.caller_will_ask_again = caller_will_ask_again;
  policy.release_withheld = [](Pool& pool, Nanoseconds patience) {
    return route->release_withheld(pool, patience);
  };
  Publisher* publisher =
      process::knobs().publishes ? Publisher::start(identity, process::knobs().group) : nullptr;
  return {addresses, identity, limits.own_cap, policy, limits.membership, publisher};
}

Device::Device(Vendor& vendor, const DeviceIdentity& identity)
    : index(identity.index),
      pool(make_pool(vendor.addresses, identity, vendor.quirks.rounding)),
      vendor_pools(vendor, identity.index),
      lasting(vendor, *this, nullptr) {
  if (allocation_is_interposed) pool.switch_off();
}

DeviceContext::DeviceContext(Vendor& vendor, Device& device, void* handle)
    : Context(vendor.quirks, vendor.context_lock(device.index),
              handle != nullptr ? reinterpret_cast<ContextId>(handle) : never_current),
      vendor(vendor),
      device(device),
      handle(handle) {}

Status DeviceContext::evict(Address base, Kind kind) {
  return vendor.within(*this, [&] {
    return vendor.relaxed([&] { return vendor.free(base, is_host_memory(kind)); });
  });
}

// CUDA's stream-ordered free takes plain memory too, and releases it at that stream's next wait.
Status DeviceContext::evict_beside_work(Address base, Kind kind, size_t bytes) {
  if (vendor.quirks.every_free_waits || is_host_memory(kind) || CaptureGate::capture_is_open()) {
    return evict(base, kind);
  }
  const auto free_bytes = [&] { return memory().value_or(DeviceMemory{}).free; };
  const size_t before = free_bytes();
  bool is_freed = false;
  run_on_private_stream([&](void* stream) {
    const Status status = vendor.free_async(base, Stream(stream));
    is_freed = status == success;
    return status;
  });
  if (!is_freed) return evict(base, kind);
  // The caller is about to count on that memory. A small block shares its page with others.
  if (bytes > vendor.quirks.rounding.small_limit && free_bytes() <= before) {
    if (const CaptureGate::Pass pass; pass) wait();
  }
  return success;
}

DeviceContext* DeviceContext::usable() {
  return handle != nullptr ? this : vendor.any_live_context(device);
}

Status DeviceContext::synchronize() {
  DeviceContext* context = usable();
  return context == nullptr ? success
                            : vendor.within(*context, [&] { return vendor.synchronize(); });
}

std::optional<DeviceMemory> DeviceContext::memory() {
  const auto use = lock.use();
  DeviceContext* context = usable();
  DeviceMemory memory;
  const auto read = [&] { return vendor.relaxed([&] { return vendor.memory(memory); }); };
  if (context == nullptr || vendor.within(*context, read) != success) return std::nullopt;
  return memory;
}

Status DeviceContext::record_event(void*& event, void* stream) {
  return vendor.within(*this, [&] { return vendor.record_event(event, stream); });
}

Status DeviceContext::query_event(void* event) { return vendor.query_event(event); }

bool DeviceContext::fence_all_streams(Fence& fence) {
  // No mode allows this, and the capture may have begun while the holder of a pass was waiting.
  if (CaptureGate::capture_is_open()) return false;
  return vendor.within(*this, [&] {
    return vendor.fence_all_streams(*this, fence) ? success : not_supported;
  }) == success;
}

bool DeviceContext::is_idle() {
  const auto use = lock.try_use();
  if (!use) return false;
  if (!is_alive || vendor.has_never_run(*this)) return true;
  return vendor.has_context_events() ? probe_finishes_at_once() : all_streams_are_idle();
}

// Even an idle device takes a moment over an event. One that is late is kept, and must finish
// before another is recorded: or they would pile up behind a kernel that never ends.
bool DeviceContext::probe_finishes_at_once() {
  const Lock one_at_a_time(probe_mutex_);
  const auto unless_capturing = [](FunctionRef<bool()> call) {
    const auto pass = CaptureGate::Pass::for_queries();
    return pass && call();
  };
  if (!unless_capturing(
          [&]() REQUIRES(probe_mutex_) { return probe_.poll() && fence_all_streams(probe_); }))
    return false;
  const Nanoseconds deadline = now() + 2 * millisecond;
  for (bool is_last = false; !is_last; sleep_for(20 * microsecond)) {
    is_last = now() >= deadline;
    if (unless_capturing([&]() REQUIRES(probe_mutex_) { return probe_.poll(); })) return true;
  }
  return false;
}

// The null stream is last, since on HIP a query makes it wait for the others.
bool DeviceContext::all_streams_are_idle() {
  const auto pass = CaptureGate::Pass::for_queries();
  const auto is_done = [&](void* stream) {
    return !CaptureGate::capture_is_open() && vendor.query_stream(stream) == success;
  };
  const auto query = [&] {
    return vendor.streams.all_of(this, StreamList::Which::all, is_done) && is_done(nullptr)
               ? success
               : not_ready;
  };
  return pass && vendor.within(*this, [&] { return vendor.relaxed(query); }) == success;
}

// The free of memory that other contexts can reach may wait for them too.
bool DeviceContext::can_evict_without_waiting(Kind kind) {
  if (handle != nullptr && !is_host_memory(kind) && !is_open_to_peers) return is_idle();
  return vendor.find_live_context([&](DeviceContext& context) {
    return (handle != nullptr || &context.device == &device) && !context.is_idle();
  }) == nullptr;
}

Context* DeviceContext::context_of(Stream stream) {
  return insist([&] { return vendor.context_of(stream); });
}

bool DeviceContext::is_capturing(Stream stream) { return vendor.is_capturing(stream); }

// On HIP, any call that succeeds sets the last error.
void DeviceContext::note_success() { vendor.current_context(); }

OtherContexts DeviceContext::other_contexts_rule(Kind kind) {
  if (kind == Kind::pinned) return vendor.pinned_free_rule();
  return is_open_to_peers ? OtherContexts::fenced : OtherContexts::ignored;
}

bool DeviceContext::all_others(FunctionRef<bool(Context&)> holds) {
  return vendor.find_live_context(
             [&](DeviceContext& other) { return &other != this && !holds(other); }) == nullptr;
}

bool DeviceContext::wait_may_end_early() { return vendor.wait_may_end_early(); }

bool DeviceContext::can_afford_fence() { return vendor.can_afford_fence(*this); }

VendorPools& DeviceContext::vendor_pools(bool on_host) {
  return on_host ? vendor.host_pools : device.vendor_pools;
}

size_t DeviceContext::vendor_reserved(bool on_host) { return vendor_pools(on_host).reserved(); }

size_t DeviceContext::vendor_idle(void* vendor_pool) {
  const auto use = lock.use();
  return vendor.read_relaxed([&] {
    if (vendor_pool == nullptr) return vendor.graphs.idle_bytes(device.index);
    return minus_or_zero(vendor.pool_reserved(vendor_pool), vendor.pool_used(vendor_pool));
  });
}

Status DeviceContext::free_to_vendor_pool(Address base, StreamId stream) {
  return vendor.free_async(base, Stream(Stream::handle_of(stream)));
}

Status DeviceContext::pass_free_to_vendor_pool(Address base, bool on_host, Call call) {
  return vendor_pools(on_host).free(base, call);
}

void DeviceContext::trim_vendor_pools(bool on_host) {
  const auto use = lock.use();
  vendor_pools(on_host).trim();
}

size_t DeviceContext::overhead(bool on_host) {
  return on_host ? vendor.spill.pinned_bytes() : overhead_of(device);
}

Status DeviceContext::spill(const Request& request, AllocResult& result, Refusal& refusal) {
  return vendor.spill.allocate(*this, request, result, refusal);
}

Account* DeviceContext::device_account() { return &device.pool.account; }

Status DeviceContext::with_private_stream(FunctionRef<Status(void*)> call) {
  return vendor.within(*this, [&] {
    return vendor.relaxed([&] {
      Lock creating(private_stream_mutex_);
      const Status status =
          private_stream_ != nullptr ? success : vendor.create_private_stream(private_stream_);
      void* stream = private_stream_;
      creating.unlock();
      return status == success ? call(stream) : status;
    });
  });
}

Status DeviceContext::run_on_private_stream(FunctionRef<Status(void*)> queue) {
  return with_private_stream([&](void* stream) {
    const Status queued = queue(stream);
    Fence fence;
    if (wait_may_end_early()) fence.add_stream(*this, stream);
    const Status status = vendor.wait_for_stream(stream);
    while (status == success && fence.stuck_on() == nullptr && !fence.poll()) {
      sleep_for(20 * microsecond);
    }
    return queued != success ? queued : status;
  });
}

Status DeviceContext::fill(Address base, size_t bytes, uint8_t value, const Stream* stream) {
  const auto fill_on = [&](void* handle) { return vendor.fill(base, bytes, value, handle); };
  if (stream == nullptr) return run_on_private_stream(fill_on);
  return vendor.within(*this, [&] { return fill_on(stream->handle); });
}

void DeviceContext::mark_destroyed() {
  is_alive = is_open_to_peers = false;
  note_destroyed();
  const Lock forgetting(private_stream_mutex_);
  private_stream_ = nullptr;
}

}  // namespace vramshim
