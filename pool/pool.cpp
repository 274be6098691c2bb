// The route of an allocation, and the thread caches. Their quotas are in quotas.cpp.
#include "pool/pool.h"

#include "pool/attempt.h"
#include "pool/capture_gate.h"

namespace vramshim {

Pool::Pool(AddressMap& addresses, DeviceIdentity device, size_t cap, Policy policy,
           Membership* membership, Publisher* publisher)
    : account(std::move(device), cap, membership, publisher),
      policy(policy),
      records(addresses, central, plain.cuts_chunks),
      cache_limit(policy.cache, account.device.total_bytes),
      device_free(account.device.total_bytes),
      detours_((policy.mode == PoolMode::off ? pool_is_off : 0) |
               (policy.is_profiled || policy.fills ? is_observed : 0) |
               (policy.free_waits ? 0 : frees_do_not_wait)),
      is_watched_(policy.is_profiled || membership != nullptr) {
  account.stats.caches.set(1);
}

void Pool::set_user_cap(const UserCap& cap) {
  const PoolLock lock(*this);
  account.ledger.set_user_cap(cap);
  if (cap.membership != nullptr) is_watched_ = true;
}

Status Pool::allocate(const Request& request, AllocResult& result) {
  Backend& backend = backend_for(request);
  if (backend.is_cacheable && request.may_reuse &&
      (hit(backend, request, result) || backend.refill(cache_for(request), request, result))) {
    return success;
  }
  return allocate_on_miss(*this, request, result);
}

Backend& Pool::choose_plain_backend() {
  if (policy.holds_spills) return spilled_blocks;
  return policy.mode == PoolMode::arena ? static_cast<Backend&>(arena) : driver_blocks;
}

Backend& Pool::backend_for(const Request& request, bool despite_capture) {
  if (policy.holds_spills) return spilled_blocks;
  if (request.kind == Kind::vendor_pool) return vendor_pool;
  if (!is_poolable(request.kind) || is_switched_off() ||
      (CaptureGate::capture_is_open() && !despite_capture)) {
    return pass_through;
  }
  return request.kind == Kind::pitched ? driver_blocks : plain;
}

bool Pool::hit(Backend& backend, const Request& request, AllocResult& result) {
  ThreadCache& own = cache_for(request);
  bool may_be_peak = false;
  {
    const CacheLock lock(own);
    BlockPool* block_pool = own.find_block_pool(backend, *request.context, request.shape);
    if (block_pool == nullptr) return false;
    const Fit fit = own.fit_for(request.kind, request.bytes, own.spare_slack());
    Block* block = ThreadCache::find(*block_pool, request.kind, request.stream, fit);
    if (block == nullptr) return false;
    own.free_lists.remove(*block);
    may_be_peak = own.serve(*block, request.kind, request.bytes, request.stream, request.stack);
    result = {block->base, block_pool->pitch, block->requested};
  }
  if (may_be_peak) renew_quotas();
  return true;
}

ThreadCache& Pool::own_cache() {
  const size_t slot = thread_number() % cache_of_slot_.size();
  ThreadCache* known = cache_of_slot_[slot];
  return known != nullptr ? *known : add_cache(slot);
}

ThreadCache& Pool::add_cache(size_t slot) {
  {
    const std::lock_guard lock(mutex_);
    if (const size_t number = cache_count_; cache_of_slot_[slot] == nullptr) {
      owned_caches_[number] = std::make_unique<ThreadCache>(*this, number);
      cache_of_slot_[slot] = caches_[number] = owned_caches_[number].get();
      account.stats.caches.set(++cache_count_);
    }
  }
  renew_quotas();
  return *cache_of_slot_[slot];
}

void Pool::add_detour(Detour detour) {
  if ((detours_ & detour) != 0) return;
  const PoolLock lock(*this);
  detours_ |= detour;
}

// A framework cuts up the size that it asked for, so anything beyond that is lost to it.
void Pool::stop_giving_slack() {
  const PoolLock lock(*this);
  gives_slack_ = false;
}

void Pool::renew_quotas() { const PoolLock lock(*this); }

bool Pool::renew_and_check_quiet() {
  const PoolLock lock(*this);
  return std::ranges::none_of(caches(), [](const ThreadCache* cache) NO_THREAD_SAFETY_ANALYSIS {
    return cache->waits > 0 || cache->is_in_driver();
  });
}

// A free's wait may last for ever, and uses nothing of ours that ends with the context.
Pool::ContextEnding::ContextEnding(Pool& pool) : pool_(pool) {
  ++pool_.contexts_ending_;
  for (;; sleep_for(50 * microsecond)) {
    const PoolLock lock(pool_);
    if (std::ranges::none_of(pool_.caches(), &ThreadCache::is_in_driver)) return;
  }
}

Pool::ContextEnding::~ContextEnding() {
  --pool_.contexts_ending_;
  pool_.renew_quotas();
}

size_t Pool::charge_for(const Request& request) const {
  return charge_for(request.kind, request.bytes, request.vendor_pool_hides_rounding);
}

size_t Pool::charge_for(Kind kind, size_t bytes, bool vendor_pool_hides_rounding) const {
  if (kind == Kind::vendor_pool && !vendor_pool_hides_rounding) return bytes;
  // These do not come from the blocks that a runtime shares out.
  const bool is_apart = kind == Kind::vmm || kind == Kind::managed;
  return (is_apart ? policy.rounding.of_requests() : policy.rounding).up(bytes);
}

size_t Pool::resident() const {
  const size_t managed = central.usage.kinds[static_cast<size_t>(Kind::managed)].live;
  return minus_or_zero(account.ledger.reserved(), managed);
}

// A GPU that shares the host's memory may count that as free too. But what does not fit in its own
// part is slower, and without our cache it would have fitted.
size_t Pool::device_room() const {
  return std::min(device_free.bytes(), minus_or_zero(account.device.total_bytes, resident()));
}

void Pool::sample_free_memory_if_due(Context& context) {
  if (!device_free.is_due(policy.clock())) return;
  const auto memory = context.memory();
  const PoolLock lock(*this, PoolLock::central);
  if (memory) device_free.sample(memory->free, policy.clock());
}

Horizon Pool::horizon() const {
  Horizon horizon;
  for (size_t i = 0; i < caches().size(); ++i) horizon.claims[i] = caches()[i]->claims;
  return horizon;
}

bool Pool::any_pending(const Horizon* horizon) {
  bool found = false;
  for (ThreadCache* cache : caches()) {
    cache->free_lists.for_each_queue([&](const BlockQueue& queue) {
      found |= horizon == nullptr || horizon->includes(queue.front());
    });
  }
  return found;
}

}  // namespace vramshim
