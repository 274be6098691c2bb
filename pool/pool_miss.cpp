// Asking the driver, within the cap.
#include "pool/pool_internals.h"
#include "tracker/trace/writer.h"

namespace vramshim {
namespace {

// Other threads can take the room that we make, again and again; but not for ever.
constexpr int most_rounds = 1000;

}  // namespace

Status Pool::allocate_slowly(Request request, Grant& grant) {
  heap();  // it cannot be made under the lock
  const Nanoseconds deadline = now() + policy.retry;
  for (;;) {
    Attempt attempt{request};
    const Status status = try_all_means(attempt, grant);
    if (status == success && attempt.size > 0) log_arena_map();
    if (status != out_of_memory) return status;
    const size_t most_ever = std::min(account.ledger.cap(), account.device.total_bytes);
    if (now() >= deadline || attempt.needed > most_ever) {
      refuse(attempt);
      return status;
    }
    sleep_for(millisecond);
  }
}

Status Pool::try_all_means(Attempt& attempt, Grant& grant) {
  for (int round = 0;; ++round) {
    Status status = try_once(attempt, grant);
    if (status != out_of_memory) return status;
    const Membership* membership = account.ledger.membership();
    if (membership != nullptr && membership->reap() && round < most_rounds) continue;
    if (attempt.collided_since) {
      if (await_colliding_peer(attempt)) continue;
      return out_of_memory;
    }
    if (round < (attempt.could_fit ? most_rounds : 1)) status = make_room(attempt);
    if (status == success) continue;
    if (status != out_of_memory) return status;

    if (serve_despite_capture(attempt.request, grant)) return success;
    if (trim_vendor_pools(attempt) || await_peers(attempt)) {
      round = -1;
    } else if (!attempt.exact && !attempt.is_reserve && attempt.needed > attempt.request.bytes) {
      attempt.exact = true;
      round = -1;
    } else {
      return out_of_memory;
    }
  }
}

Status Pool::try_once(Attempt& attempt, Grant& grant) {
  const Request& request = attempt.request;
  Ledger& ledger = account.ledger;
  attempt.cacheable = is_cacheable(request);
  const bool grows_arena = attempt.cacheable && is_arena_request(request);
  std::unique_lock growth(growth_mutex_, std::defer_lock);
  const bool counts_on_vendor_idle = request.kind == Kind::vendor_pool && ledger.is_capped();
  if (grows_arena || counts_on_vendor_idle) growth.lock();
  const std::shared_lock lifetimes(context_lifetimes());

  read_unseen(*request.context);
  if (counts_on_vendor_idle) {
    attempt.vendor_idle = request.context->vendor_idle(request.vendor_pool);
  }
  const auto memory = grows_arena ? request.context->memory() : std::nullopt;

  Exclusive lock(*this);
  if (attempt.cacheable && serve_from_any_heap(attempt, grant)) return success;
  if (memory) device_free_ = memory->free;
  plan_size(attempt);
  attempt.given_back_before = given_back_;
  const bool fits = ledger.shortfall(attempt.needed, attempt.yields_to_peers) == 0;
  attempt.by_cap = !fits || !ledger.promise(attempt.size);
  if (fits && attempt.by_cap) {
    attempt.size = attempt.needed;
    attempt.by_cap = !ledger.promise(attempt.size);
  }
  attempt.collided_since =
      fits && attempt.by_cap ? std::optional(attempt.collided_since.value_or(now())) : std::nullopt;
  if (!attempt.by_cap) return ask_driver(attempt, grant, lock);
  attempt.could_fit = attempt.needed <= ledger.most_room(account.totals().used);
  return out_of_memory;
}

void Pool::plan_size(Attempt& attempt) {
  const Request& request = attempt.request;
  const Rounding& rounding = policy.rounding;
  attempt.growth = 0;
  attempt.is_reserve = false;
  attempt.needed = attempt.exact ? request.bytes : rounding.up(request.bytes);
  if (request.kind == Kind::vendor_pool) {
    attempt.needed = minus_or_zero(request.bytes, attempt.vendor_idle);
  }
  size_t wanted = 0;
  if (attempt.exact) {
    // The driver will round it all the same, so that is charged, as far as the cap has room.
    wanted = std::min(rounding.up(request.bytes), account.ledger.room());
  } else if (attempt.cacheable && is_arena_request(request)) {
    attempt.is_reserve = policy.arena.required(!has_reserved_) >= attempt.needed;
    const size_t available =
        std::min(account.ledger.room(), minus_or_zero(device_free_, policy.headroom));
    attempt.needed = std::max(attempt.needed, policy.arena.required(!has_reserved_));
    wanted = rounding.down(policy.arena.wanted(!has_reserved_, arena_size_, available));
  } else if (attempt.cacheable && !is_host_memory(request.kind) && request.kind != Kind::pitched) {
    Padded padded;
    const auto consider = [&](Bins& bins) {
      const Block* below = bins.largest_below(request.bytes);
      if (below == nullptr) return;
      const Padded next =
          pad_growing_request(request.bytes, below->size, below->growth, spare_slack(), rounding);
      if (next.growth > padded.growth) padded = next;
    };
    Shelf& shelf = heap().records.shelf(*request.context, request.shape);
    consider(shelf.idle);
    if (Lane* lane = shelf.find_lane(request.stream)) consider(lane->bins);
    wanted = std::min(padded.size, rounding.down(account.ledger.room()));
    attempt.growth = padded.growth;
  }
  attempt.size = std::max(attempt.needed, wanted);
}

// `attempt.size` has been promised.
Status Pool::ask_driver(Attempt& attempt, Grant& grant, Exclusive& lock) {
  Request& request = attempt.request;
  Context& context = *request.context;
  Ledger& ledger = account.ledger;
  const size_t promise = attempt.size;
  const size_t padding = attempt.growth > 0 ? attempt.size - attempt.needed : 0;
  promised_slack_ += padding;
  lock.unlock();

  const Nanoseconds start = now();
  grant = {};
  Status status = request.obtain(attempt.will_cache() ? attempt.size : request.bytes, grant);
  if (status == out_of_memory && attempt.will_cache() && attempt.size > attempt.needed) {
    attempt.size = attempt.needed;
    status = request.obtain(attempt.size, grant);
  }
  const Nanoseconds spent = now() - start;
  if (status == success && request.kind == Kind::vendor_pool) {
    read_unseen(context);
    // Its idle bytes were of no use to this request.
    if (ledger.is_overdrawn()) {
      context.trim_vendor_pools();
      read_unseen(context);
    }
  }
  const bool samples = !account.device.is_host() &&
                       (status == out_of_memory || (status == success && attempt.cacheable));
  const auto memory = samples ? context.memory() : std::nullopt;

  lock.lock();
  account.tally.driver_nanoseconds += spent;
  ledger.withdraw(promise);
  promised_slack_ -= padding;
  if (memory) device_free_ = memory->free;
  if (status == out_of_memory) {
    const size_t missing = minus_or_zero(attempt.needed, memory ? memory->free : 0);
    attempt.device_lacks = missing;
    // Not all that is called free can be had, so each refusal doubles what we give back.
    attempt.device_shortfall = std::max(missing, attempt.least_shortfall);
    attempt.least_shortfall = std::clamp(2 * attempt.least_shortfall, 2 * MiB, 1024 * GiB);
    attempt.could_fit =
        !memory || missing <= minus_or_zero(ledger.reserved(), account.totals().used);
  }
  if (status != success) return status;

  if (grant.bytes != 0 && grant.bytes != request.bytes) {
    request.bytes = grant.bytes;
    plan_size(attempt);
    if (attempt.size > promise && !ledger.promise(attempt.size)) {
      // The estimate was too low. Try again with the true size.
      ledger.reinstate(promise);
      lock.unlock();
      status = context.evict(grant.base, request.kind);
      lock.lock();
      ledger.withdraw(promise);
      attempt.by_cap = attempt.could_fit = true;
      return status == success ? out_of_memory : status;
    }
    if (attempt.size > promise) ledger.withdraw(attempt.size);
  }
  Block* block = nullptr;
  try {
    block = &record_new(attempt, grant);
  } catch (const std::bad_alloc&) {
    lock.unlock();
    if (!is_known_by_handle(request.kind)) context.evict(grant.base, request.kind);
    throw;
  }
  admit(attempt, *block, grant);
  return success;
}

Block& Pool::record_new(const Attempt& attempt, const Grant& grant) {
  const Request& request = attempt.request;
  const bool will_cache = attempt.will_cache();
  const bool is_chunk = will_cache && is_arena_request(request);
  Block model;
  model.base = grant.base;
  model.size = request.kind == Kind::vendor_pool ? request.bytes : attempt.size;
  model.requested = request.bytes;
  model.kind = request.kind;
  model.sized_by_program = !will_cache || request.kind == Kind::pitched;
  model.traits = is_chunk ? piece : will_cache ? 0 : uncached;
  model.growth = attempt.growth;

  // The driver gives an address again only if it was freed, here by some route that we do not see.
  for (const auto& heap : heaps_) {
    Index& index = heap->records.index;
    while (Allocation* stale = is_known_by_handle(model.kind)
                                   ? index.with_handle(model.kind, model.base)
                                   : index.overlapping(model.base, model.extent())) {
      drop_record(*heap, *Records::as_block(stale));
    }
  }

  Heap& own = heap();
  Shelf& shelf = own.records.shelf(*request.context, will_cache ? request.shape : Shape{});
  if (will_cache) shelf.pitch = grant.pitch;
  Block& block = own.records.create(model, shelf);
  own.records.index.insert(block);
  return block;
}

void Pool::admit(const Attempt& attempt, Block& block, Grant& grant) {
  const Request& request = attempt.request;
  Miss reason = Miss::capture;
  if (attempt.cacheable) {
    Fit fit = fit_for(request, spare_slack());
    if (request.kind == Kind::pitched) fit = {block.size, block.size, block.size};
    reason = allowance_.explain_miss(fit, account.tally.peak_used, policy.clock());
  } else if (!is_poolable(request.kind)) {
    reason = Miss::never_pooled;
  } else if (is_switched_off) {
    reason = Miss::pool_off;
  }
  account.tally.misses[static_cast<size_t>(reason)] += 1;
  account.tally.driver_allocations += 1;
  if (request.kind != Kind::vendor_pool) account.ledger.charge(block.size);
  if (policy.is_profiled) trace_ledger(account);  // first, or a peak would show too little cached

  Heap& own = heap();
  if (block.has(piece)) {
    has_reserved_ = true;
    arena_size_ += block.size;
    own.serve(own.stock.add_idle(block), request, fit_for(request, 0));
  } else {
    own.give(block, request);
  }
  grant.bytes = request.bytes;
}

}  // namespace vramshim
