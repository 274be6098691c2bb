// Where the commonest calls enter. Each tries the pool's fast path, and whatever that declines
// takes the slow path, which binds the thread to its caches for next time.
#pragma once

#include "pool/fast_free.h"
#include "pool/fast_hit.h"
#include "pool/fast_pass.h"
#include "shim/core/hook.h"
#include "shim/core/interposer.h"
#include "shim/core/translate.h"

namespace vramshim {

// `Api` is the fast path's, and also gives the vendor's address map, its real functions, and the ID
// of the current context and of a stream's.
template <class Api>
class Entry {
  using Pointer = typename Api::Pointer;

 public:
  [[gnu::always_inline]] static Status allocate(Pointer* output, size_t bytes) {
    return binding_.allocate(output, bytes);
  }

  [[gnu::always_inline]] static Status free(Pointer pointer) {
    Block* block = as_block(Api::addresses.likely_at(to_address(pointer)));
    if (block == nullptr || !may_free() || (peek(block->traits) & (uncached | profiled)) != 0)
        [[unlikely]] {
      return free_without_cache(pointer, block);
    }
    return binding_.free_to_cache(pointer, *block);
  }

  template <auto& real, bool per_thread, class Handle>
  [[gnu::always_inline]] static Status allocate_async(Pointer* output, size_t bytes,
                                                      Handle handle) {
    return binding_.ordered.bins != nullptr
               ? allocate_on_stream<Kind::stream_ordered, real, per_thread>(output, bytes, handle)
               : allocate_on_stream<Kind::vendor_pool, real, per_thread>(output, bytes, handle);
  }

  template <auto& real, bool per_thread, class Handle>
  [[gnu::always_inline]] static Status free_async(Pointer pointer, Handle handle) {
    Block* block = as_block(Api::addresses.likely_at(to_address(pointer)));
    if (block == nullptr || !may_free()) [[unlikely]] {
      return dispatch<real, free_async_slowly<real, per_thread, Handle>>(pointer, handle);
    }
    return peek(block->kind) == Kind::stream_ordered
               ? free_on_stream<Kind::stream_ordered, real, per_thread>(pointer, handle, *block)
               : free_on_stream<Kind::vendor_pool, real, per_thread>(pointer, handle, *block);
  }

 private:
  struct Calls : Api {
    static Status guarded(Status no_memory, const auto& work) {
      return guarded_inside(no_memory, work);
    }
  };
  struct Fast : FastHit<Calls>, FastFree<Calls> {};
  using Pass = FastPass<Api::rounding>;

  struct Route {
    bool is_off = false;
    bool knows_default_pool = false;  // which must be listed to be charged
    bool operator==(const Route&) const = default;
  };
  static Route route_of(const Device& device) {
    return {device.pool.is_switched_off(), device.vendor_pools.knows_default_pool()};
  }

  // Each ID is that of `context`, if calls of that kind can take the fast path there.
  struct Binding {
    Status (*allocate)(Pointer*, size_t) = allocate_without_hit;
    Status (*free_to_cache)(Pointer, Block&) = Entry::free_to_cache<true>;
    ContextId hits_in = no_context;
    ContextId passes_in = no_context;
    ContextId orders_in = no_context;
    CacheRef plain{};
    CacheRef ordered{};
    const DeviceContext* context = nullptr;
    Route route;
  };

  // A free needs no binding, so a new thread in a forked child must be told apart in another way.
  [[gnu::always_inline]] static bool may_free() {
    return ReentrancyGuard::is_clear() && process::is_active.load(std::memory_order_relaxed);
  }
  [[gnu::always_inline]] static bool is_open(ContextId bound, const Pointer* output) {
    return bound != no_context && ReentrancyGuard::is_clear() && output != nullptr;
  }

  template <Kind kind, auto& real, bool per_thread, class Handle>
  [[gnu::noinline]] static Status allocate_on_stream(Pointer* output, size_t bytes, Handle handle) {
    const Stream stream(handle, per_thread);
    Status status = declined;
    if (is_open(binding_.orders_in, output) && !VendorPools::are_customised &&
        Api::context_of(stream) == binding_.orders_in) [[likely]] {
      if constexpr (kind == Kind::stream_ordered) {
        status = Fast::template allocate<kind>(binding_.ordered, bytes, stream.id, *output);
      } else {
        status = pass_allocation<kind, real>(binding_.ordered, stream.id, output, bytes, handle);
      }
    }
    if (status != declined) [[likely]] {
      return status;
    }
    return dispatch<real, allocate_async_and_bind<real, per_thread, Handle>>(output, bytes, handle);
  }

  template <Kind kind, auto& real, bool per_thread, class Handle>
  [[gnu::noinline]] static Status free_on_stream(Pointer pointer, Handle handle, Block& block) {
    Status status = declined;
    if constexpr (kind == Kind::stream_ordered) {
      const Stream stream(handle, per_thread);
      status = Fast::free_on_stream(block, to_address(pointer), Api::context_of(stream), stream);
    } else if (!VendorPools::are_customised) [[likely]] {
      status = pass_free<kind, real>(block, pointer, handle);
    }
    if (status != declined) [[likely]] {
      return status;
    }
    return dispatch<real, free_async_slowly<real, per_thread, Handle>>(pointer, handle);
  }

  // A dead context's handle may be another device's by now.
  template <Kind kind, auto& real>
  [[gnu::always_inline]] static Status pass_allocation(const CacheRef& ref, StreamId stream,
                                                       Pointer* output, size_t bytes,
                                                       auto... more) try {
    if (!has_stack_room() || !binding_.context->is_alive) [[unlikely]] {
      return declined;
    }
    const ReentrancyGuard::Outermost inside;
    return Pass::template allocate<kind>(ref, bytes, stream, *output,
                                         [&] { return real(output, bytes, more...); });
  } catch (const std::bad_alloc&) {
    return declined;
  }

  template <Kind kind, auto& real>
  [[gnu::always_inline]] static Status pass_free(Block& block, Pointer pointer, auto... more) {
    if (!has_stack_room()) [[unlikely]] {
      return declined;
    }
    const ReentrancyGuard::Outermost inside;
    return Pass::template free<kind>(block, to_address(pointer),
                                     [&] { return real(pointer, more...); });
  }

  [[gnu::noinline]] static Status allocate_without_hit(Pointer* output, size_t bytes) {
    if (is_open(binding_.passes_in, output) && Api::current() == binding_.passes_in) {
      const Status status = pass_allocation<Kind::device, Api::real_allocate>(
          binding_.plain, default_stream, output, bytes);
      if (status != declined) return status;
    }
    return dispatch<Api::real_allocate, allocate_and_bind>(output, bytes);
  }

  [[gnu::noinline]] static Status free_without_cache(Pointer pointer, Block* block) {
    const bool may_pass = block != nullptr && may_free();
    const Status status =
        may_pass ? pass_free<Kind::device, Api::real_free>(*block, pointer) : declined;
    return status != declined ? status : dispatch<Api::real_free, free_slowly<false>>(pointer);
  }

  template <bool frees_wait>
  static Status allocate_from_cache(Pointer* output, size_t bytes) {
    if (ReentrancyGuard::is_clear() && output != nullptr && Api::current() == binding_.hits_in)
        [[likely]] {
      const Status status = Fast::template allocate<Kind::device, frees_wait>(
          binding_.plain, bytes, default_stream, *output);
      if (status != declined) [[likely]] {
        return status;
      }
    }
    return dispatch<Api::real_allocate, allocate_and_bind>(output, bytes);
  }

  template <bool frees_wait>
  static Status free_to_cache(Pointer pointer, Block& block) {
    const Status status =
        Fast::template free<frees_wait>(block, to_address(pointer), Api::current());
    if (status == success) [[likely]] {
      return success;
    }
    return status == declined ? dispatch<Api::real_free, free_slowly<false>>(pointer)
                              : dispatch<Api::real_free, free_slowly<true>>(pointer);
  }

  static Status allocate_and_bind(Pointer* output, size_t bytes) {
    if (allocation_is_interposed && Api::real_allocate.is_interposed())
      return allocate_interposed(output, bytes);
    const auto real = [](Pointer* into, size_t size) { return Api::real_allocate(into, size); };
    return bind_after(allocate_into(Api::vendor(), output, AllocArgs{Kind::device, bytes}, real));
  }

  template <auto& real, bool per_thread, class Handle>
  static Status allocate_async_and_bind(Pointer* output, size_t bytes, Handle handle) {
    const auto call = [&](Pointer* into, size_t size) { return real(into, size, handle); };
    return bind_after(allocate_into(Api::vendor(), output,
                                    StreamAllocArgs{bytes, Stream(handle, per_thread)}, call));
  }

  static Status allocate_interposed(Pointer* output, size_t bytes) {
    auto& real = Api::real_allocate;
    const auto as_it_is = [](Pointer* into, size_t size) { return Api::real_allocate(into, size); };
    return allocate_through(output, bytes, as_it_is, [&](AllocResult& result, Obtain) {
      const auto call = [&](void* function, AllocResult& made) {
        const Status status = real.call(function, output, bytes);
        if (status == success) made.base = to_address(*output);
        return status;
      };
      return allocate_by_interposer(Api::vendor(), Api::vendor().virtual_memory, real, bytes,
                                    result, call);
    });
  }

  // After a refusal it stays unbound, so that we learn how the caller's next attempt ends.
  static Status bind_after(Status status) try {
    if (status == out_of_memory) binding_ = {};
    DeviceContext* context = status == success ? last_allocated_in : nullptr;
    if (context != nullptr &&
        (context != binding_.context || route_of(context->device) != binding_.route))
      bind(*context);
    return status;
  } catch (const std::bad_alloc&) {
    return status;
  }

  static void bind(DeviceContext& context) {
    Pool& pool = context.device.pool;
    Vendor& vendor = Api::vendor();
    Binding bound{.context = &context, .route = route_of(context.device)};
    const bool may_pass = !vendor.quirks.needs_room_beforehand && !pool.policy.measures_overhead &&
                          !allocation_is_interposed;
    if (!pool.policy.is_profiled && !pool.policy.fills && &context.vendor == &vendor) {
      bound.plain = {pool, bound.route.is_off ? pool.pass_through : pool.plain, context};
      if (!bound.route.is_off) {
        bound.hits_in = context.id;
        bound.allocate =
            pool.policy.free_waits ? allocate_from_cache<true> : allocate_from_cache<false>;
        if (!pool.policy.free_waits) bound.free_to_cache = free_to_cache<false>;
      }
      if (bound.route.is_off && may_pass) bound.passes_in = context.id;
      if (pool.serves_async()) {
        bound.ordered = bound.plain;
        bound.orders_in = context.id;
      } else if (may_pass && bound.route.knows_default_pool) {
        bound.ordered = {pool, pool.vendor_pool,
                         vendor.owner_on(context.device, Kind::vendor_pool)};
        bound.orders_in = context.id;
      }
    }
    binding_ = bound;
  }

  template <bool wait_failed>
  static Status free_slowly(Pointer pointer) {
    if (allocation_is_interposed && !look_up(Api::addresses, to_address(pointer))) {
      return free_by_interposer(
          Api::real_free, [&](void* function) { return Api::real_free.call(function, pointer); });
    }
    return free_pointer(Api::vendor(), pointer, {.wait_failed = wait_failed}, Api::real_free);
  }

  template <auto& real, bool per_thread, class Handle>
  static Status free_async_slowly(Pointer pointer, Handle handle) {
    const Stream stream(handle, per_thread);
    const auto call = [&](Pointer given) {
      const bool would_crash =
          to_address(given) == unknown_address() && Api::vendor().ordered_free_trusts_its_pointer();
      return would_crash ? Api::real_free(given) : real(given, handle);
    };
    const FreeCall how{.stream = &stream,
                       .must_keep_error = Api::vendor().ordered_free_must_keep_an_error()};
    return free_pointer(Api::vendor(), pointer, how, call);
  }

  static constinit inline thread_local Binding binding_;
};

}  // namespace vramshim
