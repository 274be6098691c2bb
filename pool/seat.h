// A thread's short way to the plain blocks of the context that it last used. It does just what
// Pool's general methods would do, and declines whatever is unusual.
#pragma once

#include "pool/capture_gate.h"
#include "pool/pool.h"

namespace vramshim {

// It need not be told of a context's end: the shelf is then empty, and every request declined.
class Seat {
 public:
  constexpr Seat() = default;
  Seat(Pool& pool, Context& context) : pool_(&pool), heap_(&pool.heap()) {
    const std::lock_guard lock(heap_->lock);
    shelf_ = &heap_->records.shelf(context, {});
  }

  // 0 if declined. `rounded` may have wrapped round to 0.
  [[gnu::always_inline]] Address allocate(size_t bytes, size_t rounded) {
    Heap& heap = *heap_;
    heap.lock.lock();
    Block* block = shelf_->idle.exactly(rounded);
    if (block == nullptr) [[unlikely]] {
      block = larger_block(bytes, rounded);
    }
    if (block == nullptr || CaptureGate::capture_is_open()) [[unlikely]] {
      heap.lock.unlock();
      return 0;
    }
    heap.stock.remove_idle_whole(*block);
    block->requested = bytes;
    const Address base = block->base;
    const bool may_be_peak = heap.hand_out(*block, Kind::device, default_stream, rounded);
    heap.lock.unlock();
    if (may_be_peak) [[unlikely]] {
      pool_->note_peak();
    }
    return base;
  }

  // Null if declined. Else the caller waits for the context, and then calls one of the next two.
  [[gnu::always_inline]] Block* claim(Address address) {
    Heap& heap = *heap_;
    const std::lock_guard lock(heap.lock);
    Block* block = Records::as_block(heap.records.index.starting_at(address));
    if (block == nullptr || block->shelf != shelf_ || !block->is_live_and_plain() ||
        heap.usage.held_back != 0 || CaptureGate::capture_is_open()) [[unlikely]] {
      return nullptr;
    }
    block->state = State::claimed;
    ++heap.waits_in_progress;
    return block;
  }

  [[gnu::always_inline]] void cache(Block& block) {
    Heap& heap = *heap_;
    heap.lock.lock();
    --heap.waits_in_progress;
    const bool needs_trim = !heap.bury_if_orphaned(block) && heap.cache_whole(block);
    heap.lock.unlock();
    if (needs_trim) [[unlikely]] {
      pool_->trim();
    }
  }

  void unclaim(Block& block) {
    const std::lock_guard lock(heap_->lock);
    --heap_->waits_in_progress;
    if (!heap_->bury_if_orphaned(block)) block.state = State::live;
  }

 private:
  [[gnu::noinline]] Block* larger_block(size_t bytes, size_t rounded) {
    Block* block = rounded == 0 ? nullptr : shelf_->idle.smallest_from(bytes);
    const bool fits = block != nullptr && block->size <= largest_fit(rounded, heap_->spare_slack());
    return fits ? block : nullptr;
  }

  Pool* pool_ = nullptr;
  Heap* heap_ = nullptr;
  Shelf* shelf_ = nullptr;
};

}  // namespace vramshim
