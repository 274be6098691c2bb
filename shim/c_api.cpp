#include <memory>

#include "pool/figures.h"
#include "shim/core/translate.h"
#include "shim/vendors.h"
#include "shim/vramshim.h"
#include "tracker/stacks/digest_table.h"
#include "tracker/suballocator.h"

using namespace vramshim;

struct vramshim_scope {
  Vendor& vendor;
  Stream stream;
  std::vector<BlockInfo> allocations;  // for a graph's memory, only the base is known
};

struct vramshim_suballocator {
  Suballocator& owner;
  Pool& pool;
};

namespace {

Vendor* vendor_for(int api) {
  const auto vendor = api == VRAMSHIM_CUDA  ? cuda_vendor
                      : api == VRAMSHIM_HIP ? hip_vendor
                                            : nullptr;
  return vendor == nullptr ? nullptr : &vendor();
}

// For a call that may be the first to reach the vendor.
Vendor* prepared_vendor(int api) {
  Vendor* vendor = vendor_for(api);
  if (vendor != nullptr)
    (api == VRAMSHIM_CUDA ? cuda_hooks : hip_hooks)().front().real->library().prepare();
  return vendor;
}

int api_call(Call call) {
  if (ReentrancyGuard::already()) return VRAMSHIM_INACTIVE;
  return guarded_inside(VRAMSHIM_OUT_OF_MEMORY,
                        [&] { return process::start() ? call() : VRAMSHIM_INACTIVE; });
}

// `context` is null for pinned memory.
int on_device(int api, int index, FunctionRef<Status(Pool&, Context* context)> call) {
  return api_call([&] {
    Vendor* vendor = prepared_vendor(api);
    if (vendor == nullptr) return invalid_value;
    if (index == VRAMSHIM_PINNED_HOST) return call(vendor->pinned_pool(), nullptr);
    vendor->current_context();  // so that we know of it, if it is on this device
    Device* device = vendor->device(index);
    return device == nullptr ? invalid_value : call(device->pool, &device->lasting);
  });
}

int on_stream(int api, void* handle, FunctionRef<Status(DeviceContext&, Stream)> call) {
  return api_call([&] {
    Vendor* vendor = prepared_vendor(api);
    const Stream stream(handle);
    DeviceContext* context = vendor == nullptr ? nullptr : vendor->context_of(stream);
    return context == nullptr ? invalid_value : call(*context, stream);
  });
}

Status read_stats(Pool& pool, Context* context, std::optional<StreamScope> only,
                  vramshim_stats* stats) {
  if (stats == nullptr) return invalid_value;
  std::optional<DeviceMemory> memory;
  if (context != nullptr) {
    pool.vendor_pool.read(*context);
    memory = context->memory();
  }
  const CacheFigures figures = cache_figures(pool, only);
  *stats = {};
  stats->used_bytes = figures.used;
  stats->idle_bytes = figures.cached;
  stats->largest_free_bytes = figures.largest_free;
  stats->unassigned_bytes = figures.unassigned;
  stats->reserved_bytes = pool.account.ledger.reserved();
  stats->limit_bytes = pool.account.ledger.cap();
  stats->device_free_bytes = memory ? memory->free : VRAMSHIM_NONE;
  stats->device_total_bytes = pool.account.device.total_bytes;
  pool.plain.log_map();
  return success;
}

Status report_freed(size_t bytes, uint64_t* output) {
  if (output != nullptr) *output = bytes;
  return success;
}

// Calls with the API and the live allocation that holds `pointer`.
int on_allocation(const void* pointer, FunctionRef<Status(int, const BlockInfo&)> call) {
  return api_call([&] {
    for (const int api : {VRAMSHIM_CUDA, VRAMSHIM_HIP}) {
      Vendor* vendor = vendor_for(api);
      const BlockInfo block =
          vendor == nullptr ? BlockInfo{} : route->look_up(*vendor, to_address(pointer), 0);
      if (block.is_live) return call(api, block);
    }
    return invalid_value;
  });
}

int on_suballocator(vramshim_suballocator* handle, FunctionRef<bool(Suballocator&)> call) {
  return api_call(
      [&] { return handle != nullptr && call(handle->owner) ? success : invalid_value; });
}

}  // namespace

int vramshim_device_stats(int api, int device, vramshim_stats* stats) {
  return on_device(api, device, [&](Pool& pool, Context* context) {
    return read_stats(pool, context, std::nullopt, stats);
  });
}

int vramshim_stream_stats(int api, void* stream, vramshim_stats* stats) {
  return on_stream(api, stream, [&](DeviceContext& context, Stream named) {
    return read_stats(context.device.pool, &context, StreamScope{&context, named.id}, stats);
  });
}

int vramshim_release_stream(int api, void* stream, uint64_t* freed_bytes) {
  return on_stream(api, stream, [&](DeviceContext& context, Stream named) {
    return report_freed(release(context.device.pool, StreamScope{&context, named.id}), freed_bytes);
  });
}

int vramshim_release_device(int api, int device, uint64_t* freed_bytes) {
  return on_device(api, device,
                   [&](Pool& pool, Context*) { return report_freed(release(pool), freed_bytes); });
}

int vramshim_release_all(uint64_t* freed_bytes) {
  return api_call([&] {
    size_t freed = 0;
    for (Vendor* vendor : {vendor_for(VRAMSHIM_CUDA), vendor_for(VRAMSHIM_HIP)}) {
      if (vendor == nullptr) continue;
      for (Pool* pool : vendor->pools()) freed += release(*pool);
    }
    return report_freed(freed, freed_bytes);
  });
}

int vramshim_find(const void* pointer, vramshim_allocation* allocation) {
  // This is how a program asks whether it is under the shim, and it may yet set a knob.
  if (!process::has_started())
    return process::hands_out_hooks() ? invalid_value : VRAMSHIM_INACTIVE;
  return on_allocation(pointer, [&](int api, const BlockInfo& block) {
    if (allocation == nullptr) return invalid_value;
    *allocation = {from_address<void*>(block.base), block.requested,
                   Stream::handle_of(block.stream), api,
                   block.account().device.index,    {}};
    return success;
  });
}

int vramshim_record_stream(const void* pointer, void* stream) {
  if (pointer == nullptr) return VRAMSHIM_SUCCESS;
  return on_allocation(pointer, [&](int, const BlockInfo& block) {
    if (block.kind == Kind::vendor_pool) return not_supported;
    const Stream user(stream);
    Context* context = block.context->context_of(user);
    if (context == nullptr) return invalid_value;
    add_stream_use(block, *context, user);
    return success;
  });
}

int vramshim_scope_begin(int api, void* stream, vramshim_scope** scope) {
  if (scope != nullptr) *scope = nullptr;
  return on_stream(api, stream, [&](DeviceContext& context, Stream named) {
    if (scope == nullptr) return invalid_value;
    *scope = new vramshim_scope{context.vendor, named, {}};
    return success;
  });
}

int vramshim_scope_allocate(vramshim_scope* scope, size_t bytes, void** pointer) {
  return api_call([&] {
    if (scope == nullptr || pointer == nullptr) return invalid_value;
    *pointer = nullptr;
    if (bytes == 0) return success;
    Vendor& vendor = scope->vendor;
    AllocResult result;
    const Status status = route->allocate_on_stream(
        vendor, {.bytes = bytes, .stream = scope->stream, .prefers_our_pool = true}, result,
        [&](size_t size, AllocResult& made) {
          return vendor.allocate_async(size, scope->stream, made.base);
        });
    if (status != success) return status;
    scope->allocations.push_back(route->look_up(vendor, result.base, 0));
    scope->allocations.back().base = result.base;
    *pointer = from_address<void*>(result.base);
    return success;
  });
}

int vramshim_scope_end(vramshim_scope* scope) {
  const std::unique_ptr<vramshim_scope> ended(scope);
  return api_call([&] {
    if (scope == nullptr) return invalid_value;
    Vendor& vendor = scope->vendor;
    Status result = success;
    // In reverse, so that the next scope gets the same blocks in the same order.
    for (size_t left = scope->allocations.size(); left > 0; --left) {
      const BlockInfo& then = scope->allocations[left - 1];
      const BlockInfo now = route->look_up(vendor, then.base, 0);
      // If the program freed it, the address may be another allocation's by now.
      if (then && !(now.is_live && now.cache == then.cache && now.serial == then.serial)) continue;
      const Status status =
          route->free(vendor, then.base, {.stream = &scope->stream},
                      [&](Address base) { return vendor.free_async(base, scope->stream); });
      if (status != success) result = status;
    }
    return result;
  });
}

int vramshim_check_now(void) {
  std::optional<size_t> faults;
  api_call([&] { return faults = route->examine(for_ever), success; });
  return faults ? static_cast<int>(*faults) : -1;
}

int vramshim_suballocator_open(int api, int device, const char* name,
                               vramshim_suballocator** opened) {
  if (opened != nullptr) *opened = nullptr;
  return on_device(api, device, [&](Pool& pool, Context*) {
    if (opened == nullptr || name == nullptr || *name == '\0') return invalid_value;
    process::before_allocation();
    Suballocator* owner = Suballocator::named(pool.account, name);
    if (owner == nullptr) return out_of_memory;
    static DigestTable<vramshim_suballocator, 64> handles;
    *opened = &handles.find_or_add(Digest().add_address(owner),
                                   [&] { return vramshim_suballocator{*owner, pool}; });
    return success;
  });
}

int vramshim_segments_begin(vramshim_suballocator* suballocator) {
  return on_suballocator(suballocator, [&](Suballocator& owner) {
    if (Suballocator::growing != nullptr) return false;
    Suballocator::growing = &owner;
    suballocator->pool.add_observers(1);
    return true;
  });
}

int vramshim_segments_end(vramshim_suballocator* suballocator) {
  return on_suballocator(suballocator, [&](Suballocator& owner) {
    if (Suballocator::growing != &owner) return false;
    Suballocator::growing = nullptr;
    suballocator->pool.add_observers(-1);
    return true;
  });
}

int vramshim_piece_allocated(vramshim_suballocator* suballocator, const void* pointer,
                             size_t bytes) {
  return on_suballocator(suballocator, [&](Suballocator& owner) {
    return pointer != nullptr && owner.add_piece(to_address(pointer), bytes);
  });
}

int vramshim_piece_freed(vramshim_suballocator* suballocator, const void* pointer) {
  return on_suballocator(suballocator, [&](Suballocator& owner) {
    return pointer == nullptr || owner.remove_piece(to_address(pointer));
  });
}

int vramshim_piece_refused(vramshim_suballocator* suballocator, size_t bytes) {
  return on_suballocator(suballocator,
                         [&](Suballocator& owner) { return owner.refuse_piece(bytes), true; });
}
