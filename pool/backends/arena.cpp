// How the arena grows, and which piece serves a request. Merging is in arena_pieces.cpp.
#include "pool/backends/arena.h"

#include "base/log.h"
#include "pool/attempt.h"

namespace vramshim {

Rounding Arena::rounding() const {
  const size_t step = pool_.policy.rounding.small_step;
  return {.small_step = step, .large_step = step};
}

Fit Arena::fit_for(const Request& request, size_t /*spare_slack*/) const {
  return {request.bytes, rounding().up(request.bytes), unlimited};
}

// Pending pieces cannot merge with idle ones. Left until nothing else fits, they would scatter
// long-lived allocations over the whole arena. Only a stream's own request can use them as they
// are.
bool Arena::refill(ThreadCache& own, const Request& request, AllocResult& result) {
  if (request.kind == Kind::stream_ordered && cut_from_free(own, request, result)) return true;
  if (own.usage.held_back > 0) own.collect(false);
  if (has_pending_) pool_.central.collect(false);
  return cut_from_free(own, request, result);
}

bool Arena::cut_from_free(ThreadCache& own, const Request& request, AllocResult& result) {
  const PoolLock lock(pool_, own);
  BlockPool& home = own.block_pool(*this, *request.context);
  if (own.cached() > 0) {
    const size_t repeated = merge_cached(own, rounding().up(request.bytes));
    home.repeats = repeated > 0 ? home.repeats + repeated : 0;
  }
  if (home.in_central == nullptr)
    home.in_central = pool_.central.find_block_pool(*this, *request.context);
  Block* block = best_free(home.in_central, request);
  if (block != nullptr) result = cut(*block, own, home, request);
  has_pending_.store(pool_.central.free_lists.has_pending(), std::memory_order_relaxed);
  return block != nullptr;
}

Block* Arena::find(const Request& request) {
  merge_cached();
  return best_free(pool_.central.find_block_pool(*this, *request.context), request);
}

Block* Arena::best_free(BlockPool* free, const Request& request) {
  if (free == nullptr) return nullptr;
  const Fit fit = fit_for(request, 0);
  Block* own = ThreadCache::find(*free, request.kind, request.stream, fit);
  if (own == nullptr || !own->is_pending() || own->size == fit.rounded) return own;
  // Cutting into the stream's large pieces while small idle ones go unused would fragment the
  // arena.
  Block* idle = free->idle->best_fit(fit.least, fit.most);
  return idle != nullptr && idle->size < own->size ? idle : own;
}

AllocResult Arena::serve(Block& block, const Request& request) {
  ThreadCache& own = pool_.own_cache();
  return cut(block, own, own.block_pool(*this, *request.context), request);
}

// To reuse a piece where it lies is quicker than to merge it and find the best fit, but among mixed
// sizes it fragments the arena. So only a thread that keeps asking for what it has freed does that.
AllocResult Arena::cut(Block& block, ThreadCache& own, BlockPool& home, const Request& request) {
  const size_t size = rounding().up(request.bytes);
  home.in_central = block.block_pool;
  constexpr size_t least_repeats = 32;
  Bin& bin = home.repeats >= least_repeats ? home.bin_for(size) : home.unsized;
  if (block.size > size) split(block, size);
  pool_.central.free_lists.remove(block);
  own.adopt(block, home, &bin);
  own.serve(block, request.kind, request.bytes, request.stream, request.stack);
  return {block.base, 0, request.bytes};
}

std::unique_lock<std::mutex> Arena::prepare(Attempt& attempt) {
  std::unique_lock growing(growth_mutex_);
  Backend::prepare(attempt);
  pool_.sample_free_memory_if_due(*attempt.request.context);
  return growing;
}

bool Arena::plan(Attempt& attempt) {
  const Policy& policy = pool_.policy;
  const size_t rounded = pool_.charge_for(attempt.request);
  const size_t required = policy.arena.required(!has_reserved_);
  const size_t needed = std::max(rounded, required);
  const size_t available =
      std::min(pool_.account.ledger.room(), minus_or_zero(pool_.device_room(), policy.headroom));
  const size_t wanted = policy.arena.wanted(!has_reserved_, chunk_bytes,
                                            pool_.account.totals().cached, needed, available);
  const size_t size = std::max(needed, policy.rounding.down(wanted));
  attempt.plan = {needed, size, needed, size, 0, piece, required >= rounded};
  return true;
}

void Arena::commit(Attempt& attempt, Block& chunk) {
  pool_.charge(chunk.size, chunk.kind);
  pool_.trace_ledger();
  if (!std::exchange(has_reserved_, true)) reserve_ = {chunk.base, chunk.size};
  chunk_bytes += chunk.size;
  links(chunk).before = links(chunk).after = nullptr;
  add_free(chunk, pool_.central.free_lists.clock);
  serve(chunk, attempt.request);
}

void Arena::note_released(const Block& block) {
  chunk_bytes -= block.size;
  // A context's pieces are forgotten one by one.
  if (Piece* before = links(block).before) before->after = nullptr;
  if (Piece* after = links(block).after) after->before = nullptr;
  links(block).before = links(block).after = nullptr;
  if (block.base == reserve_.base) reserve_ = {};
  Backend::note_released(block);
}

Backend::Chunk Arena::kept_chunk() const { return pool_.policy.keeps_reserve ? reserve_ : Chunk{}; }

void Arena::log_map() {
  if (!logs(LogLevel::debug)) return;
  constexpr int most_pieces_shown = 32;
  const DeviceIdentity& device = pool_.account.device;
  std::vector<std::string> lines;
  {
    const PoolLock lock(pool_);
    merge_cached();
    std::vector<const Block*> pieces;
    pool_.records.for_each([&](const Block& block) {
      if (block.has(piece) && block.is_held()) pieces.push_back(&block);
    });
    std::ranges::sort(pieces, {}, &Block::base);
    int count = 0;
    for (const Block* block : pieces) {
      if (!block->has(not_first_in_chunk) || lines.empty()) {
        lines.push_back(
            fmt::format("{} device {} chunk at {:#x}:", device.api, device.index, block->base));
        count = 0;
      }
      const char* state = !block->is_cached() ? "live" : block->is_pending() ? "pending" : "free";
      if (++count <= most_pieces_shown) {
        lines.back() += fmt::format(" [{} {}]", format_size(block->size), state);
      } else if (!block->has(not_last_in_chunk)) {
        lines.back() += fmt::format(" and {} more", count - most_pieces_shown);
      }
    }
  }
  for (const std::string& line : lines) log(LogLevel::debug, "{}", line);
}

}  // namespace vramshim
