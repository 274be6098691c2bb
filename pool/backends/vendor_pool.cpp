#include "pool/backends/vendor_pool.h"

#include "pool/attempt.h"
#include "tracker/board/publisher.h"

namespace vramshim {

// A reading is the sum of all pools, in which one's growth can hide another's fall. So the default
// pool's reach outlasts only the readings made for that pool's own allocations.
void VendorPool::read(Context& context, bool keeps_reach) {
  const bool on_host = pool_.account.device.is_host();
  const auto use = context.lock.use();
  const Lock in_order(reading_mutex_);
  const size_t reported = context.vendor_reserved(on_host);
  const size_t overhead = context.overhead(on_host);
  const PoolLock lock(pool_, PoolLock::central);
  if (!keeps_reach || reported < reported_) reach_.forget();
  reported_.set(reported);
  rounding_.note_idle(minus_or_zero(reported, live_));
  charge(overhead);
  has_read_.store(true, std::memory_order_relaxed);
}

void VendorPool::read_after_growth(Context& context, bool is_default_pool) {
  read(context, is_default_pool);
  // Its idle bytes were of no use to this request.
  if (!pool_.account.ledger.is_overdrawn()) return;
  context.trim_vendor_pools(pool_.account.device.is_host());
  read(context);
}

void VendorPool::charge(size_t overhead) {
  const size_t before = pool_.account.ledger.vendor_reserved();
  const size_t reserved = std::max<size_t>(reported_, live_) + rounding_.bytes();
  pool_.given_back += minus_or_zero(before, reserved);
  pool_.device_free.give_back(minus_or_zero(before, reserved));
  pool_.device_free.take(minus_or_zero(reserved, before));
  pool_.account.ledger.set_unseen(reserved, overhead);
  if (Publisher* publisher = pool_.account.publisher)
    publisher->publish_unseen(pool_.account.ledger);
}

// A request that has room beside the last reading needs no new one. One that has none counts on
// idle bytes, and only one thread at a time may do that.
std::unique_lock<std::mutex> VendorPool::prepare(Attempt& attempt) {
  const Request& request = attempt.request;
  std::unique_lock turn(idle_mutex_, std::defer_lock);
  attempt.vendor.idle.reset();
  if (attempt.vendor.needs_idle) turn.lock();
  if (turn || attempt.tries > 0 || !has_read_ || pool_.policy.measures_overhead ||
      request.is_graph_launch) {
    read(*request.context);
  }
  if (turn) attempt.vendor.idle = request.context->vendor_idle(request.vendor_pool);
  return turn;
}

bool VendorPool::plan(Attempt& attempt) {
  const Request& request = attempt.request;
  const size_t charge = pool_.charge_for(request);
  attempt.vendor.needs_idle = pool_.account.ledger.shortfall(charge, false) > 0;
  if (attempt.vendor.needs_idle && !attempt.vendor.idle) return false;
  attempt.plan = {
      .needed = minus_or_zero(attempt.is_exact ? request.bytes : charge, usable_idle(attempt)),
      .least_asked = request.bytes,
      .traits = uncached};
  return true;
}

// If idle bytes turn out to be of no use, the pool grows by the whole request. So a large request
// counts only on what its own stream has freed, until a wait and a trim have been tried.
size_t VendorPool::usable_idle(const Attempt& attempt) const {
  const Request& request = attempt.request;
  const size_t idle = attempt.vendor.idle_was_useless ? 0 : attempt.vendor.idle.value_or(0);
  if (request.is_graph_launch || request.bytes <= vendor_pool_step || attempt.vendor.trims > 1)
    return idle;
  const VendorPoolHoles::Freed freed = holes_.of(request.stream);
  if (request.context->quirks.pool_joins_frees) return std::min(idle, freed.total);
  return request.bytes <= freed.largest ? idle : 0;
}

Status VendorPool::acquire(Attempt& attempt) {
  const Request& request = attempt.request;
  Context& context = *request.context;
  if (const Status status = attempt.call_vendor(); status != success) return status;
  // HIP's pools do not all grow by pages.
  if (request.is_for_default_pool && !attempt.vendor.needs_idle &&
      !context.quirks.needs_room_beforehand) {
    const PoolLock lock(pool_, PoolLock::central);
    if (!may_have_grown_for(attempt.result.base, request.bytes)) return success;
  }
  read_after_growth(context, request.is_for_default_pool);
  if (request.is_graph_launch || !attempt.vendor.needs_idle) return success;
  {
    const PoolLock lock(pool_, PoolLock::central);
    const size_t over = minus_or_zero(pool_.account.ledger.shortfall(0, false), attempt.plan.size);
    if (over < std::min(request.bytes, vendor_pool_step)) return success;
  }
  // The pool has grown past the cap. The next try trims it, and counts on nothing.
  const Status status = context.free_to_vendor_pool(attempt.result.base, request.stream);
  attempt.by_cap = attempt.could_fit = attempt.vendor.idle_was_useless = true;
  attempt.vendor.trims = 0;
  return status == success ? out_of_memory : status;
}

void VendorPool::note_new(const Block& block, bool is_default_pool) {
  note_served(block.requested);
  if (is_default_pool) reach_.extend(block.base, block.requested, live_, reported_);
  rounding_.note_allocation(block.size - block.requested);
  charge(pool_.account.ledger.overhead());
}

void VendorPool::commit(Attempt& attempt, Block& block) {
  const Request& request = attempt.request;
  note_new(block, request.is_for_default_pool);
  pool_.trace_ledger();
  block.cache->serve(block, request.kind, request.bytes, request.stream, request.stack);
}

void VendorPool::note_released(const Block& block) {
  note_freed(block.stream, block.requested, block.size);
}

}  // namespace vramshim
