#include "pool/free.h"

#include "base/log.h"
#include "pool/capture_gate.h"

namespace vramshim {
namespace {

// One free of a block that has been claimed. Every path ends the claim.
class Free {
 public:
  Free(const BlockInfo& claim, Address address, FreeCall call, CallOn vendor_call)
      : claim_(claim), address_(address), call_(call), vendor_call_(vendor_call) {
    if (!claim_.has(annotated)) return;
    const CacheLock lock(cache_);
    if (block_.state == State::claimed) uses_.swap(cache_.notes.at(&block_).uses);
    is_used_elsewhere_ = !std::ranges::all_of(uses_, &StreamUse::has_ended);
  }

  Status run() {
    try {
      return route();
    } catch (const std::bad_alloc&) {
      // An event could not be made. These three ways need none.
      if (!claim_.has(piece)) return by_driver();
      if (wait_for_every_context()) return cache_behind({});
      return cache_pending(Fence::placeholder(owner_), State::deferred);
    }
  }

 private:
  Status route() {
    const bool is_ordered = claim_.kind == Kind::stream_ordered;
    const bool is_for_driver = call_.wait_failed || (call_.must_keep_error && !is_ordered);
    if (claim_.has(uncached | exported) || (is_for_driver && !claim_.has(piece)))
      return by_driver();
    const Quirks& quirks = owner_.quirks;
    if (!quirks.any_free_takes_any_memory && call_.is_for_pinned != is_host_memory(claim_.kind)) {
      return as_bad_pointer();
    }
    if (!pass_) return during_capture();
    if (pool_.is_switched_off() && claim_.kind == Kind::device && !claim_.has(piece))
      return by_driver();

    if (call_.is_idle) return cache_behind({});
    if (call_.stream != nullptr && (is_ordered || !quirks.every_free_waits)) return on_stream();
    const bool may_skip_wait = (is_ordered && !quirks.every_free_waits) || !pool_.policy.free_waits;
    if (Fence fence; may_skip_wait && fence_owner(fence) && cover_other_contexts(fence)) {
      return defer(std::move(fence));
    }
    return after_wait();
  }

  bool wait_for_every_context() {
    const auto wait = [](Context& context) { return context.wait() == success; };
    if (!pass_ || !wait(owner_) || owner_.wait_may_end_early() || !owner_.all_others(wait))
      return false;
    uses_.clear();
    return true;
  }

  bool fence_owner(Fence& fence) {
    const auto use = owner_.lock.try_use();
    return use && owner_.fence_all_streams(fence);
  }

  // Covers the streams that the program has recorded, but for those of a context that is covered.
  void add_stream_uses(Fence& fence, const Context* covered) {
    for (StreamUse& use : uses_) {
      if (&use.context != covered) use.add_to(fence, static_cast<bool>(pass_));
    }
  }

  // `link` puts the block into a list, and is true if the pool should hear of it.
  bool take_back(const auto& link) NO_THREAD_SAFETY_ANALYSIS {
    const CacheLock lock(cache_);
    return !ThreadCache::bury_if_orphaned(block_) && link();
  }

  Status cache_pending(Fence fence, State state) {
    const bool returns_to_its_stream = state == State::on_stream &&
                                       claim_.kind == Kind::stream_ordered &&
                                       call_.stream->id == claim_.stream;
    const bool has_surplus = take_back([&]() UNDER_CACHE_LOCK {
      if (state == State::on_stream)
        block_.stream = call_.stream->id;  // as the trace should show it
      cache_.take_back(block_, block_.kind);
      block_.fence = std::move(fence);
      state == State::on_stream ? cache_.free_lists.add_on_stream(block_, block_.bin->size)
                                : cache_.free_lists.add_deferred(block_, state);
      // An allocation polls only once it has no idle block. So a light loop would go round all the
      // blocks of an earlier burst, and none would decay.
      if (pool_.is_decaying && pass_ && !returns_to_its_stream) cache_.collect_queue_of(block_);
      return cache_.may_have_surplus();
    });
    if (has_surplus) pool_.renew_quotas();
    return success;
  }

  Status defer(Fence fence) {
    add_stream_uses(fence, &owner_);
    return cache_pending(std::move(fence), State::deferred);
  }

  void unclaim() {
    const CacheLock lock(cache_);
    ThreadCache::unclaim(block_, claim_.serial);
    restore_uses();
  }
  void restore_uses() UNDER_CACHE_LOCK {
    const auto found = cache_.notes.find(&block_);
    if (found != cache_.notes.end()) found->second.uses.splice(found->second.uses.end(), uses_);
  }

  Status as_bad_pointer() {
    unclaim();
    return vendor_call_(unknown_address());
  }

  // The driver's free waits only for the block's own context.
  Status by_driver(std::optional<Miss> why = {}) {
    INVARIANT(!claim_.has(piece));
    for (StreamUse& use : uses_) {
      if (pass_ && !use.has_ended()) use.context.wait();
    }
    const auto call = [&] { return vendor_call_(address_); };
    const auto call_on_pool = [&] {
      return owner_.pass_free_to_vendor_pool(claim_.base, pool_.account.device.is_host(), call);
    };
    const Status status =
        give_to_driver(claim_, claim_.kind == Kind::vendor_pool ? Call(call_on_pool) : call, why);
    if (status != success) {
      const CacheLock lock(cache_);
      restore_uses();
    }
    return status;
  }

  // The driver's free would be a bad surprise for a piece, or for a program that did not ask for
  // it. A spilled block has no free on a stream but ours.
  Status during_capture() {
    const bool is_ordered = claim_.kind == Kind::stream_ordered ||
                            (pool_.policy.holds_spills && call_.stream != nullptr);
    if (!claim_.has(piece) && !is_ordered && !is_used_elsewhere_) return by_driver();
    owner_.note_success();
    if (call_.stream == nullptr || !owner_.is_capturing(*call_.stream)) return park();
    if (!owner_.quirks.graphs_free_any_memory) return as_bad_pointer();
    unclaim();
    log(LogLevel::info, "a graph cannot free pooled memory: {} stay allocated",
        format_size(claim_.requested));
    return success;
  }

  Status park() {
    Fence fence;
    fence.add_mark(owner_);
    if (owner_.other_contexts_rule(claim_.kind) != OtherContexts::ignored) {
      owner_.all_others([&](Context& other) { return fence.add_mark(other), true; });
    }
    return defer(std::move(fence));
  }

  Status on_stream() {
    Context* context = owner_.context_of(*call_.stream);
    if (context == nullptr) return as_bad_pointer();
    Fence fence;
    if (const auto use = context->lock.try_use()) {
      fence.add_stream(*context, call_.stream->handle);
    } else {
      fence.add_mark(*context);
    }
    add_stream_uses(fence, nullptr);
    const bool is_this_stream_alone =
        !is_used_elsewhere_ && context == &owner_ && claim_.kind != Kind::pitched;
    return cache_pending(std::move(fence),
                         is_this_stream_alone ? State::on_stream : State::deferred);
  }

  // If false, only the driver's free is safe. Never so for a piece.
  bool cover_other_contexts(Fence& fence) {
    const OtherContexts rule = owner_.other_contexts_rule(claim_.kind);
    return rule == OtherContexts::ignored || owner_.all_others([&](Context& other) {
      if (rule == OtherContexts::awaited) return other.wait() == success;
      if (const auto use = other.lock.try_use(); use && !claim_.has(piece)) {
        return !other.is_alive || other.fence_all_streams(fence);
      }
      fence.add_context(other);
      return true;
    });
  }

  // Whether the cache's limit has room for this block beside the other pending ones.
  bool may_hold_back() {
    pool_.collect(false);
    const PoolLock lock(pool_);
    const Totals totals = pool_.account.totals();
    return totals.cached - totals.idle + block_.size <= pool_.most_idle();
  }

  Status after_wait() {
    Fence fence;
    if (owner_.wait_may_end_early()) {
      if (!claim_.has(piece) && !owner_.can_afford_fence()) return by_driver(Miss::pool_off);
      fence.add_context(owner_);
    }
    if (const Status status = owner_.wait(); status != success) {
      if (!claim_.has(piece)) return by_driver();
      unclaim();
      return status;
    }
    fence.poll();
    return cover_other_contexts(fence) ? cache_behind(std::move(fence)) : by_driver();
  }

  // Its own context's work is done, or is in the fence.
  Status cache_behind(Fence fence) {
    const bool is_releasable = !claim_.has(piece) && !is_used_elsewhere_;
    if (is_releasable && !fence.is_empty() && !may_hold_back()) return by_driver(Miss::evicted);
    add_stream_uses(fence, &owner_);
    bool needs_trim = true;
    if (fence.is_empty()) {
      needs_trim = take_back([&]() UNDER_CACHE_LOCK {
        return cache_.cache_idle(block_, block_.kind) ||
               (cache_.usage.held_back > 0 && !block_.has(piece));
      });
    } else {
      cache_pending(std::move(fence), is_releasable ? State::releasable : State::deferred);
    }
    if (needs_trim) trim(pool_, owner_);
    return success;
  }

  const BlockInfo& claim_;
  Block& block_ = *claim_.block;
  ThreadCache& cache_ = *claim_.cache;
  Pool& pool_ = cache_.pool;
  Context& owner_ = *claim_.context;
  Address address_;
  FreeCall call_;
  CallOn vendor_call_;
  CaptureGate::Pass pass_;
  std::list<StreamUse> uses_;
  bool is_used_elsewhere_ = false;
};

}  // namespace

Status free_claimed(const BlockInfo& claim, Address address, FreeCall call, CallOn vendor_call) {
  return Free(claim, address, call, vendor_call).run();
}

Status give_to_driver(const BlockInfo& claim, Call vendor_call, std::optional<Miss> why) {
  ThreadCache& cache = *claim.cache;
  Pool& pool = cache.pool;
  Block& block = *claim.block;
  const auto use = claim.context->lock.use();
  const auto begin = [&] {
    const CacheLock lock(cache);
    if (ThreadCache::bury_if_orphaned(block)) return false;
    block.state = State::freeing;
    return true;
  };
  if (!begin()) return vendor_call();
  const Nanoseconds start = now();
  const Status status = vendor_call();
  const Nanoseconds spent = now() - start;

  const PoolLock lock(pool, claim.has(uncached) ? PoolLock::central : PoolLock::whole);
  pool.account.stats.driver_nanoseconds += spent;
  if (status != success) {
    ThreadCache::unclaim(block, claim.serial);
    return status;
  }
  if (block.has(exported)) why = Miss::exported;
  if (why && !block.has(uncached))
    pool.cache_limit.note_given_back(block.size, *why, pool.policy.clock());
  cache.take_back(block, block.kind);
  pool.note_released(block);
  pool.records.destroy(block);
  return success;
}

Address unknown_address() {
  // Zeroed, because HIP 5 reads an unknown pointer as an array's handle.
  alignas(4096) static char nothing[4096];
  return reinterpret_cast<Address>(nothing);
}

}  // namespace vramshim
