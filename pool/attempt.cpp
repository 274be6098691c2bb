#include "pool/attempt.h"

#include <fmt/core.h>

#include "pool/lookup.h"
#include "pool/reclaimers/reclaimers.h"
#include "tracker/spills.h"

namespace vramshim {
namespace {

// Adds to a count for as long as it lives.
class Counted {
 public:
  Counted(std::atomic<size_t>& count, size_t amount) : count_(count), amount_(amount) {
    if (amount_ > 0) count_ += amount_;
  }
  Counted(const Counted&) = delete;
  ~Counted() {
    if (amount_ > 0) count_ -= amount_;
  }

  // Steps back until it is the only one counted, but not for long.
  void go_last() {
    count_ -= amount_;
    for (const Nanoseconds end = now() + 200 * millisecond; now() < end;
         sleep_for(50 * microsecond)) {
      if (size_t none = 0; count_.compare_exchange_strong(none, amount_)) return;
    }
    count_ += amount_;
  }

 private:
  std::atomic<size_t>& count_;
  size_t amount_;
};

Status try_until_nothing_helps(Attempt& attempt) {
  for (Reclaimers reclaimers;;) {
    Status status = attempt.try_once();
    if (status != out_of_memory || attempt.is_spent) return status;
    status = reclaimers.run(attempt);
    if (status != success || attempt.is_served) return status;
  }
}

Refusal refusal_of(const Attempt& attempt) {
  const Request& request = attempt.request;
  Refusal refusal{.account = &attempt.pool.account,
                  .kind = request.kind,
                  .asked = request.bytes,
                  .stream = request.stream,
                  .stack = request.stack,
                  .refuser = attempt.by_cap ? Refuser::cap : Refuser::driver};
  if (attempt.plan.is_reserve) {
    refusal.cause =
        fmt::format("the {} of VRAMSHIM_RESERVE does not fit", format_size(attempt.plan.needed));
  } else if (attempt.reclaim_request) {
    refusal.cause = attempt.reclaim_request->holdouts();
  }
  const size_t cached = attempt.pool.account.totals().cached;
  if (attempt.could_fit && cached > 0 && refusal.cause.empty()) {
    refusal.cause = fmt::format("{} is cached, but in pieces or still in use by the device",
                                format_size(cached));
  }
  return refusal;
}

// A framework that is refused empties its own cache, and may then fit.
Status spill(Pool& pool, const Request& request, Retry& retry, AllocResult& result,
             Refusal& refusal) {
  refusal.will_spill = pool.policy.spills && request.may_spill && retry.caller_will_ask_again();
  if (refusal.will_spill || pool.account.device.is_host()) return out_of_memory;
  const Status status = request.context->spill(request, result, refusal);
  if (status == success) report_spill(refusal);
  return status;
}

}  // namespace

Status allocate_on_miss(Pool& pool, const Request& request, AllocResult& result) {
  const auto most_ever = [&] {
    return std::min(pool.account.ledger.cap(), pool.account.device.total_bytes);
  };
  if (pool.policy.before_miss != nullptr) pool.policy.before_miss();
  const bool prepares = request.make_room != MakeRoom::after_failure && !request.is_graph_launch &&
                        request.bytes <= most_ever();
  // Other threads have made room for their requests too, and have yet to take it.
  Counted expected(pool.about_to_ask, prepares ? pool.charge_for(request) : 0);
  bool has_gone_last = false;
  for (Retry retry(pool.policy, request);;) {
    if (prepares && !make_room_beforehand(pool, request, pool.about_to_ask) &&
        request.make_room == MakeRoom::beforehand_only) {
      if (retry.wait()) continue;
      // Another thread's request is counted twice from the moment that the driver has served it.
      if (pool.policy.spills && !std::exchange(has_gone_last, true)) {
        expected.go_last();
        continue;
      }
      Refusal refusal{&pool.account, request.kind, request.bytes, request.stream, request.stack};
      if (pool.policy.spills && spill(pool, request, retry, result, refusal) == success)
        return success;
    }
    Attempt attempt{pool, request, result};
    Status status = try_until_nothing_helps(attempt);
    if (status == success && attempt.plan.size > 0) pool.plain.log_map();
    if (status != out_of_memory || pool.policy.holds_spills) return status;
    if (retry.wait(attempt.plan.needed <= most_ever() && !attempt.is_spent)) continue;
    Refusal refusal = refusal_of(attempt);
    // A reserve that does not fit is a mistake in the settings, and leaves the device empty.
    if (!attempt.plan.is_reserve) status = spill(pool, request, retry, result, refusal);
    if (status == out_of_memory) note_refusal(pool, *request.context, std::move(refusal));
    return status;
  }
}

Status Attempt::try_once() {
  for (;;) {
    Backend& usual = pool.backend_for(request);
    // A block of an odd size would serve almost no other request.
    Backend& backend = is_exact && usual.is_cacheable ? pool.pass_through : usual;
    if (usual.is_cacheable) pool.own_cache();  // it cannot be made under the lock
    const auto turn = backend.prepare(*this);
    const auto use = request.context->lock.use();
    if (usual.is_cacheable) pool.collect(false);
    ++tries;

    PoolLock lock(pool, usual.is_cacheable ? PoolLock::whole : PoolLock::central);
    if (Block* cached = usual.is_cacheable && request.may_reuse ? usual.find(request) : nullptr) {
      result = usual.serve(*cached, request);
      plan = {};
      return success;
    }
    given_back_before = pool.given_back;
    if (backend.plan(*this)) return reserve_bytes() ? acquire(backend, usual, lock) : out_of_memory;
  }
}

bool Attempt::reserve_bytes() {
  Ledger& ledger = pool.account.ledger;
  if (is_lean) plan.drop_extra();
  const bool fits = ledger.shortfall(plan.needed, yields_to_peers) == 0;
  by_cap = !fits || !ledger.reserve(plan.size);
  if (fits && by_cap) {
    plan.drop_extra();
    by_cap = !ledger.reserve(plan.size);
  }
  collided_since = fits && by_cap ? std::optional(collided_since.value_or(now())) : std::nullopt;
  if (by_cap) could_fit = plan.needed <= ledger.most_room(pool.account.totals().used);
  return !by_cap;
}

Status Attempt::call_vendor() {
  const Nanoseconds start = now();
  result = {};
  const Status status = request.obtain(plan.asked, result);
  driver_time = now() - start;
  return status;
}

// All that the new block will need. Whatever is left of it goes back at the end of the try.
struct Attempt::Reservation {
  Pool& pool;
  size_t bytes = 0;
  size_t slack = 0;
  Block* record = nullptr;

  void cancel_bytes() UNDER_POOL_LOCK {
    pool.account.ledger.cancel(std::exchange(bytes, 0));
    pool.slack_in_flight -= std::exchange(slack, 0);
  }
  ~Reservation() NO_THREAD_SAFETY_ANALYSIS {
    cancel_bytes();
    if (record != nullptr) pool.records.cancel(*record);
  }
};

Status Attempt::acquire(Backend& backend, Backend& usual, PoolLock& lock) {
  Context& context = *request.context;
  Reservation reserved{pool, plan.size, plan.growth > 0 ? plan.size - plan.needed : 0};
  pool.slack_in_flight += reserved.slack;
  const bool is_for_thread = (plan.traits & (uncached | piece)) == 0;
  ThreadCache& cache = is_for_thread ? pool.cache_for(request) : pool.central;
  Block& block = *(reserved.record = &pool.records.reserve(request.kind, cache));
  BlockPool& home = cache.block_pool(backend, context, is_for_thread ? request.shape : Shape{});
  cache.adopt(block, home, nullptr);
  if (is_for_thread) cache.adopt(block, home, &home.bin_for(plan.asked));

  Status status = success;
  std::optional<DeviceMemory> memory;
  {
    const Unlocked meanwhile(lock);
    status = backend.acquire(*this);
    const bool is_due = status == success && usual.is_cacheable &&
                        pool.device_free.is_due(pool.policy.clock(), plan.size);
    if ((is_due || (status == out_of_memory && !by_cap)) && !pool.account.device.is_host())
      memory = context.memory();
    if (status == success && !request.is_graph_launch) {
      displace_stale(pool.records.map_for(request.kind), request.kind, result.base,
                     result.bytes != 0 ? result.bytes : plan.asked);
    }
  }
  pool.account.stats.driver_nanoseconds += driver_time;
  if (status == out_of_memory && !by_cap) note_device_failure(memory);
  if (status != success || request.is_graph_launch) return status;

  // Only the vendor could tell the size of pitched memory.
  if (result.bytes != 0 && result.bytes != request.bytes) {
    request.bytes = result.bytes;
    backend.plan(*this);
    if (plan.size > reserved.bytes && !pool.account.ledger.reserve(plan.size - reserved.bytes)) {
      const Unlocked meanwhile(lock);
      by_cap = could_fit = true;
      status = context.evict(result.base, request.kind);
      return status == success ? out_of_memory : status;
    }
    reserved.bytes = std::max(reserved.bytes, plan.size);
  }
  reserved.cancel_bytes();
  reserved.record = nullptr;
  // An exact request may take the ledger past the cap by its rounding. Then no other fits.
  describe(block, result.base, request.bytes,
           backend.is_cacheable ? plan.size : pool.charge_for(request), plan);
  if (is_for_thread) home.pitch = result.pitch;
  pool.records.insert(block);
  pool.account.stats.misses[static_cast<size_t>(why_missed(usual))] += 1;
  pool.account.stats.driver_allocations += 1;
  backend.commit(*this, block);
  if (memory) pool.device_free.sample(memory->free, pool.policy.clock());
  result.bytes = request.bytes;
  return success;
}

void Attempt::note_device_failure(std::optional<DeviceMemory> memory) {
  is_spent = request.make_room == MakeRoom::beforehand_only;
  if (memory) pool.device_free.sample(memory->free, pool.policy.clock());
  device_lacks = minus_or_zero(plan.needed, memory ? memory->free : 0);
  device_shortfall = std::max(device_lacks, least_shortfall);
  could_fit = !memory || device_lacks <= minus_or_zero(pool.account.ledger.reserved(),
                                                       pool.account.totals().used);
}

Miss Attempt::why_missed(Backend& usual) {
  if (!is_poolable(request.kind)) return Miss::never_pooled;
  if (!usual.is_cacheable) return pool.is_switched_off() ? Miss::pool_off : Miss::capture;
  const size_t size = pool.charge_for(request);
  const Fit fit = request.kind == Kind::pitched ? Fit{size, size, size}
                                                : usual.fit_for(request, pool.spare_slack());
  return pool.cache_limit.explain_miss(fit, pool.account.stats.peak_used, pool.policy.clock());
}

void note_refusal(Pool& pool, Context& context, Refusal refusal) {
  Account& account = pool.account;
  refusal.account = &account;
  std::optional<DeviceMemory> memory;
  if (!account.device.is_host()) memory = context.memory();
  {
    const PoolLock lock(pool);
    Stats& stats = account.stats;
    stats.refusals += 1;
    stats.last_refusal_time.set(now(CLOCK_REALTIME));
    stats.last_refusal_asked.set(refusal.asked);
    stats.last_refusal_in_use.set(account.in_use());
    if (memory) {
      refusal.not_ours =
          minus_or_zero(minus_or_zero(memory->total, memory->free), account.ledger.reserved());
    }
  }
  report_refusal(std::move(refusal));
  pool.plain.log_map();
}

}  // namespace vramshim
