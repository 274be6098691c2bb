// What a backend does unless it says otherwise: each block is one allocation of the driver's.
#include "pool/backend.h"

#include "pool/attempt.h"

namespace vramshim {

std::unique_lock<std::mutex> Backend::prepare(Attempt& attempt) {
  pool_.vendor_pool.read(*attempt.request.context);
  return {};
}

Status Backend::acquire(Attempt& attempt) { return attempt.call_vendor(); }

void Backend::commit(Attempt& attempt, Block& block) {
  const Request& request = attempt.request;
  pool_.charge(block.size, request.kind);
  pool_.trace_ledger();  // first, or a peak would show too little cached
  block.cache->serve(block, request.kind, request.bytes, request.stream, request.stack);
}

Status Backend::release(const Block& block, bool may_wait) {
  Context& context = *block.block_pool->context;
  return may_wait ? context.evict(block.base, block.kind)
                  : context.evict_beside_work(block.base, block.kind, block.size);
}

void Backend::note_released(const Block& block) { pool_.uncharge(block.size, block.kind); }

Rounding Backend::rounding() const { return pool_.policy.rounding; }

Fit Backend::fit_for(const Request& request, size_t spare_slack) const {
  return pool_.central.fit_for(request.kind, request.bytes, spare_slack);
}

bool Backend::refill(ThreadCache& own, const Request& request, AllocResult& result) {
  if (own.usage.held_back == 0) return false;
  own.collect(false);
  return pool_.hit(*this, request, result);
}

Block* Backend::find(const Request& request) {
  const Fit fit = fit_for(request, pool_.spare_slack());
  Block* best = nullptr;
  for (ThreadCache* cache : pool_.caches()) {
    BlockPool* block_pool = cache->find_block_pool(*this, *request.context, request.shape);
    if (block_pool == nullptr) continue;
    Block* block = ThreadCache::find(*block_pool, request.kind, request.stream, fit);
    if (block != nullptr && (best == nullptr || block->size < best->size)) best = block;
  }
  return best;
}

AllocResult Backend::serve(Block& found, const Request& request) {
  ThreadCache& own = pool_.cache_for(request);
  BlockPool& home = own.block_pool(*this, *request.context, request.shape);
  Bin& bin = home.bin_for(found.capacity());
  home.pitch = found.block_pool->pitch;
  Block* replacement = pool_.records.reserve_replacement(found, own);
  Block& block = replacement != nullptr ? *replacement : found;
  found.cache->free_lists.remove(found);
  own.adopt(block, home, &bin);
  if (replacement != nullptr) {
    pool_.records.insert(block);
    pool_.records.destroy(found);
  }
  own.serve(block, request.kind, request.bytes, request.stream, request.stack);
  return {block.base, home.pitch, block.requested};
}

}  // namespace vramshim
