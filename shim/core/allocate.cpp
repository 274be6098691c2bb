#include "shim/core/allocate.h"

#include <cstring>

#include "base/log.h"
#include "pool/attempt.h"
#include "pool/capture_gate.h"
#include "shim/core/interposer.h"
#include "shim/core/limits.h"
#include "shim/core/process.h"
#include "shim/core/reclaim.h"
#include "shim/core/retries.h"
#include "tracker/stacks/callers.h"
#include "tracker/stacks/stacks.h"
#include "tracker/suballocator.h"

namespace vramshim {
namespace {

void fill_new_memory(DeviceContext& context, Kind kind, const AllocResult& result,
                     const Stream* stream) {
  const Fill fill = process::knobs().fill;
  if (fill == Fill::none || is_known_by_handle(kind)) return;
  // All ones reads as NaN in every floating-point format, and as -1.
  const uint8_t value = fill == Fill::zero ? 0 : 0xff;
  if (is_host_memory(kind)) {
    std::memset(reinterpret_cast<void*>(result.base), value, result.bytes);
  } else if (const Status status = context.fill(result.base, result.bytes, value, stream)) {
    log(LogLevel::warn, "could not fill {} of new memory: error {}", format_size(result.bytes),
        status);
  }
}

// Null unless the pool is known to be on a device.
Device* device_with_pool(Vendor& vendor, Device& likely, void* pool) {
  const auto owns = [&](Device& device) {
    return pool == device.vendor_pools.default_pool() || device.vendor_pools.has(pool);
  };
  return owns(likely) ? &likely : vendor.find_device(owns);
}

bool our_pool_serves(const StreamAllocArgs& args, Device& device) {
  VendorPools& vendor_pools = device.vendor_pools;
  if (device.pool.is_switched_off() || CaptureGate::capture_is_open()) return false;
  if (args.prefers_our_pool) return true;
  if (!device.pool.serves_async() || args.vendor_pool != nullptr) return false;
  return !vendor_pools.access_was_granted &&
         (!VendorPools::current_may_differ ||
          vendor_pools.current_pool() == vendor_pools.default_pool());
}

Status allocate_from_our_pool(DeviceContext& context, const StreamAllocArgs& args,
                              AllocResult& result) {
  Vendor& vendor = context.vendor;
  // Relaxed, in case a capture begins meanwhile.
  const auto obtain = [&](size_t bytes, AllocResult& block) {
    return vendor.within(context, [&] {
      return vendor.relaxed([&] { return vendor.allocate(bytes, block.base); });
    });
  };
  Request request{&context, Kind::stream_ordered, args.bytes, obtain, {}, args.stream.id};
  request.may_spill = true;
  return charge(vendor, context.device.pool, request, result);
}

Status allocate_from_vendor_pool(DeviceContext& context, const StreamAllocArgs& args,
                                 AllocResult& result, Obtain vendor_call) {
  Vendor& vendor = context.vendor;
  const bool is_graph_node = CaptureGate::capture_is_open() && vendor.is_capturing(args.stream);
  void* pool = args.vendor_pool != nullptr
                   ? args.vendor_pool
                   : insist([&] { return context.device.vendor_pools.current_pool(); });
  const auto pass_through = [&] {
    result.bytes = args.bytes;
    return vendor_call(args.bytes, result);
  };
  if (is_graph_node || pool == nullptr) {
    const Status status = pass_through();
    if (status == success)
      note_graph_allocation(context.device.pool.account, result.base, args.bytes);
    return status;
  }

  Request request{&context.device.lasting,
                  Kind::vendor_pool,
                  args.bytes,
                  vendor_call,
                  {},
                  args.stream.id,
                  pool};
  const auto charge_as_read = [&](Pool& payer, VendorPools& listing) {
    const Status status = charge(vendor, payer, request, result);
    if (status == success && !vendor.spill.holds(result.base))
      listing.note_allocation(pool, result.base, args.bytes);
    return status;
  };
  if (Device* device = insist([&] { return device_with_pool(vendor, context.device, pool); })) {
    request.context = &vendor.owner_on(*device, Kind::vendor_pool);
    request.is_for_default_pool = pool == device->vendor_pools.default_pool();
    request.may_spill = request.is_for_default_pool || !device->vendor_pools.has_maximum(pool);
    return charge_as_read(device->pool, device->vendor_pools);
  }
  if (vendor.host_pools.has(pool)) return charge_as_read(vendor.pinned_pool(), vendor.host_pools);

  // A managed pool, or one that we have not seen made, is charged for each allocation.
  const bool is_managed = vendor.managed_pools.has(pool);
  if (is_managed && !process::knobs().count_managed) return pass_through();
  request.kind = is_managed ? Kind::managed : Kind::special;
  return charge(vendor, context.device.pool, request, result);
}

MakeRoom when_to_make_room(const Vendor& vendor, const Pool& pool, const Request& request) {
  if (!vendor.quirks.needs_room_beforehand || pool.account.device.is_host() ||
      request.kind == Kind::managed) {
    return MakeRoom::after_failure;
  }
  return request.vendor_pool != nullptr || request.is_graph_launch ? MakeRoom::beforehand_only
                                                                   : MakeRoom::beforehand;
}

}  // namespace

Status charge(Vendor& vendor, Pool& pool, Request request, AllocResult& result) {
  process::before_allocation();
  request.make_room = when_to_make_room(vendor, pool, request);
  request.vendor_pool_hides_rounding =
      request.kind == Kind::vendor_pool && vendor.pool_hides_rounding();
  request.stack = stack_of_request(pool.account, request.kind, pool.policy.is_profiled);
  vendor.warn_of_caps_without_device();
  const Obtain vendor_call = request.obtain;
  bool vendor_was_asked = false;
  const auto obtain = [&](size_t bytes, AllocResult& block) {
    vendor_was_asked = true;
    return vendor.tentatively([&] { return vendor_call(bytes, block); });
  };
  request.obtain = obtain;
  const Status status = pool.allocate(request, result);
  if (pool.policy.retry > 0 || pool.policy.spills) note_answer(request, status);
  // A framework's first segment is always a miss.
  if (vendor_was_asked && is_poolable(request.kind) && pool.policy.mode == PoolMode::blocks &&
      pool.gives_slack() && calling_cache()) {
    pool.stop_giving_slack();
  }
  if (status != out_of_memory) return status;
  const bool can_oversubscribe = request.kind == Kind::managed || request.kind == Kind::registered;
  const bool may_ask = !request.is_graph_launch &&
                       (!vendor_was_asked || request.make_room != MakeRoom::beforehand_only);
  if (request.bytes > pool.account.device.total_bytes && !can_oversubscribe && may_ask) {
    // No device could grant it, and the vendor may find another fault with it first.
    const Status own = vendor_call(request.bytes, result);
    // In our stream-ordered pool that was not the program's own call, whose traces are left below.
    if (own != success && (own != status || request.kind != Kind::stream_ordered)) return own;
    if (is_known_by_handle(request.kind)) return success;  // we misjudged its size
    if (own == success) request.context->evict(result.base, request.kind);
  }
  result.nulls_output = vendor.quirks.out_of_memory_nulls_output &&
                        (!vendor_was_asked || request.kind == Kind::stream_ordered);
  vendor.leave_out_of_memory_error();
  return status;
}

Status allocate(Vendor& vendor, const AllocArgs& args, AllocResult& result, Obtain vendor_call) {
  DeviceContext* context = last_allocated_in = insist([&] { return vendor.current_context(); });
  if (context == nullptr) return vendor_call(args.bytes, result);
  Status status = success;
  if (args.kind == Kind::managed && !process::knobs().count_managed) {
    result.bytes = args.bytes;
    status = with_room_made(vendor, [&] { return vendor_call(args.bytes, result); }, args);
  } else {
    Pool& pool = is_host_memory(args.kind) ? vendor.pinned_pool() : context->device.pool;
    const bool lasts = !is_host_memory(args.kind) && vendor.quirks.outlives_context(args.kind);
    Context* owner = lasts ? &context->device.lasting : context;
    Request request{owner, args.kind, args.bytes, vendor_call, args.shape};
    request.ignores_captures = args.ignores_captures;
    // Another library's allocation would not be the same without it.
    request.may_spill =
        args.kind == Kind::pitched || (args.kind == Kind::device && !allocation_is_interposed);
    status = charge(vendor, pool, request, result);
  }
  if (status == success) fill_new_memory(*context, args.kind, result, nullptr);
  return status;
}

AllocArgs pitched_args(const Vendor& vendor, size_t width, size_t height, size_t depth) {
  const size_t pitch = round_up(width, vendor.quirks.usual_pitch_step);
  return {
      Kind::pitched, times_or_max(times_or_max(pitch, height), depth), {0, width, height, depth}};
}

Status allocate_on_stream(Vendor& vendor, const StreamAllocArgs& args, AllocResult& result,
                          Obtain vendor_call) {
  DeviceContext* context = last_allocated_in =
      insist([&] { return vendor.context_of(args.stream); });
  if (context == nullptr) return vendor_call(args.bytes, result);
  const Status status = our_pool_serves(args, context->device)
                            ? allocate_from_our_pool(*context, args, result)
                            : allocate_from_vendor_pool(*context, args, result, vendor_call);
  if (status == success) fill_new_memory(*context, Kind::stream_ordered, result, &args.stream);
  return status;
}

bool release_device_caches(Vendor& vendor) {
  size_t freed = 0;
  for (Pool* pool : vendor.pools()) {
    if (!pool->account.device.is_host()) freed += release(*pool);
  }
  return ask_group_to_trim() || freed > 0;
}

bool release_other_processes_caches(Vendor& vendor) {
  // The call may be one that makes a context, on any device.
  const DeviceContext* context = vendor.current_context();
  return ask_other_processes(
      context == nullptr ? all_devices : bit_of(context->device.pool.account.device),
      now() + longest_appeal, [] { return unlimited; });
}

void explain_refused_call(Vendor& vendor, const AllocArgs& args) {
  if (DeviceContext* context = vendor.current_context()) {
    process::before_allocation();
    Refusal refusal{.kind = args.kind, .asked = args.bytes, .stack = capture_stack()};
    refusal.remedy = remedy_for_full_device(context->device.pool);
    note_refusal(context->device.pool, *context, std::move(refusal));
  }
  vendor.leave_out_of_memory_error();
}

Status with_room_made(Vendor& vendor, Call call, const AllocArgs& args) {
  Status status = vendor.tentatively(call);
  if (status == out_of_memory && release_device_caches(vendor)) status = vendor.tentatively(call);
  if (status == out_of_memory && release_other_processes_caches(vendor)) {
    status = vendor.tentatively(call);
  }
  if (status == out_of_memory) explain_refused_call(vendor, args);
  return status;
}

}  // namespace vramshim
