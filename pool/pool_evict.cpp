// Giving cached memory back. The driver's free waits for the device, so this happens only in a
// free that waits anyway, in an allocation that would otherwise fail, and on request.
#include "pool/pool_internals.h"

namespace vramshim {
namespace {

constexpr Nanoseconds poll_interval = 100 * microsecond;

// The last free made so far in each heap. Waiting for later ones too might never end.
using Horizon = std::vector<uint64_t>;

Horizon horizon_of(const std::vector<std::unique_ptr<Heap>>& heaps) {
  Horizon horizon;
  for (const auto& heap : heaps) horizon.push_back(heap->claims);
  return horizon;
}

}  // namespace

bool Pool::any_pending(const Horizon* horizon) {
  bool found = false;
  for (size_t i = 0; i < (horizon != nullptr ? horizon->size() : heaps_.size()); ++i) {
    heaps_[i]->stock.for_each_queue_head(
        [&](const Block& block) { found |= horizon == nullptr || block.serial <= (*horizon)[i]; });
  }
  return found;
}

Pool::Victim Pool::take_victim(Heap& heap, Block& block) {
  heap.stock.remove(block);
  heap.records.index.erase(block);
  evicting_ += block.size;
  return {&heap, &block};
}

// Each block given back may cost a miss, whatever its size, and the oldest are the least likely to.
// So they go by size times age.
void Pool::take_idle(Victims& victims, size_t bytes) {
  constexpr size_t most_weighed = 4096;
  std::vector<std::pair<double, Victim>> weighed;
  for (const auto& heap : heaps_) {
    const size_t first = weighed.size();
    for (Block& block : heap->stock.evictable()) {
      if (weighed.size() - first == most_weighed) break;
      weighed.push_back({static_cast<double>(block.size), {heap.get(), &block}});
    }
    for (size_t i = first; i < weighed.size(); ++i)
      weighed[i].first *= static_cast<double>(weighed.size() - i);
  }
  const auto weight = [](const auto& entry) { return entry.first; };
  std::ranges::make_heap(weighed, {}, weight);
  size_t taken = 0;
  for (; taken < bytes && !weighed.empty(); weighed.pop_back()) {
    std::ranges::pop_heap(weighed, {}, weight);
    const auto [heap, block] = weighed.back().second;
    taken += block->size;
    victims.push_back(take_victim(*heap, *block));
  }
}

void Pool::take_all_idle(Victims& victims) {
  for (const auto& heap : heaps_) {
    while (Block* block = heap->stock.oldest_idle()) victims.push_back(take_victim(*heap, *block));
    while (Block* chunk = heap->stock.free_chunk()) victims.push_back(take_victim(*heap, *chunk));
  }
}

// For use during a capture, when no fence can be polled: the driver's own free does the waiting.
void Pool::take_pending(Victims& victims, size_t bytes) {
  size_t taken = 0;
  for (const auto& heap : heaps_) {
    std::vector<Block*> chosen;
    heap->records.for_each([&](Block& block) {
      if (taken < bytes && block.is_pending() && block.is_whole() &&
          block.fence.is_within(*block.shelf->context)) {
        taken += block.size;
        chosen.push_back(&block);
      }
    });
    for (Block* block : chosen) victims.push_back(take_victim(*heap, *block));
  }
}

// A block stays charged until the driver's free returns. One that it will not free stays cached.
Status Pool::evict(const Victims& victims, Exclusive& lock, size_t* freed) {
  Status result = success;
  for (const auto [heap, block] : victims) {
    lock.unlock();
    const Nanoseconds start = now();
    const Status status = block->shelf->context->evict(block->base, block->kind);
    const Nanoseconds spent = now() - start;
    lock.lock();
    account.tally.driver_nanoseconds += spent;
    evicting_ -= block->size;
    if (status == success) {
      if (freed != nullptr) *freed += block->size;
      allowance_.note_given_back(block->size, Miss::evicted, policy.clock());
      note_given_back(*block);
      heap->records.destroy(*block);
      continue;
    }
    result = status;
    heap->records.index.insert(*block);
    if (block->fence.is_empty()) {
      heap->stock.add_idle(*block);
    } else {
      heap->stock.add_deferred(*block, std::move(block->fence));
    }
  }
  return result;
}

void Pool::trim(Context& waited_for) {
  const std::shared_lock lifetimes(context_lifetimes());
  const CaptureGate::Pass pass;
  if (!pass) return;
  Exclusive lock(*this);
  std::vector<BlockQueue::iterator> next;
  for (const auto& heap : heaps_) {
    heap->stock.collect(false);
    next.push_back(heap->stock.evictable().begin());
  }
  const auto take_oldest = [&]() -> Victim {
    size_t oldest = next.size();
    for (size_t i = 0; i < next.size(); ++i) {
      if (next[i] == heaps_[i]->stock.evictable().end()) continue;
      if (oldest == next.size() || next[i]->serial < next[oldest]->serial) oldest = i;
    }
    return oldest == next.size() ? Victim{} : Victim{heaps_[oldest].get(), &*next[oldest]++};
  };

  size_t excess =
      std::max(minus_or_zero(account.totals().idle, allowance_.bytes(account.tally.peak_used)),
               minus_or_zero(minus_or_zero(policy.headroom, device_free_), evicting_));
  Victims victims;
  for (Victim oldest = take_oldest(); oldest.block != nullptr; oldest = take_oldest()) {
    Stock& stock = oldest.heap->stock;
    Block& block = *oldest.block;
    const bool is_unused =
        allowance_.is_unused(static_cast<Nanoseconds>(block.serial), stock.clock);
    if (!is_unused && excess == 0) break;
    if (is_unused) allowance_.shrink(block.size);
    if (block.shelf->context == &waited_for) {
      excess = minus_or_zero(excess, block.size);
      victims.push_back(take_victim(*oldest.heap, block));
    } else if (is_unused) {
      // As if new, or its age would bring every later free here.
      stock.remove(block);
      stock.add_idle(block);
    }
  }
  evict(victims, lock);
}

// First as they are; then, if that could help, once the frees queued on them have happened.
bool Pool::trim_vendor_pools(Attempt& attempt) {
  Context& context = *attempt.request.context;
  const size_t live = account.totals_by_kind()[static_cast<size_t>(Kind::vendor_pool)].live;
  const int trims = attempt.vendor_trims++;
  if (account.ledger.vendor_reserved() <= live || trims > (attempt.could_fit ? 1 : 0)) return false;
  const std::shared_lock lifetimes(context_lifetimes());
  if (const CaptureGate::Pass pass; pass && trims == 1) context.wait();
  context.trim_vendor_pools();
  return true;
}

// Lets pending blocks and other threads get on. Fences are polled, not waited on: a stream that
// never finishes must not hide one that does.
Status Pool::await_pending(Exclusive& lock, std::shared_lock<std::shared_mutex>& lifetimes) {
  Context* stuck = nullptr;
  for (const auto& heap : heaps_) {
    heap->stock.for_each_queue_head([&](const Block& block) {
      if (stuck == nullptr) stuck = block.fence.stuck_on();
    });
  }
  lock.unlock();
  Status status = success;
  if (stuck != nullptr) {
    if (const CaptureGate::Pass pass; pass) status = stuck->wait();
  }
  lifetimes.unlock();
  sleep_for(poll_interval);
  lifetimes.lock();
  lock.lock();
  return status;
}

// Success means that another try is worth making.
Status Pool::make_room(Attempt& attempt) {
  const Request& request = attempt.request;
  const bool hopeless =
      attempt.by_cap ? !attempt.could_fit : attempt.needed > account.device.total_bytes;
  if (hopeless) return out_of_memory;

  std::shared_lock lifetimes(context_lifetimes());
  Exclusive lock(*this);
  const Horizon horizon = horizon_of(heaps_);
  for (;;) {
    bool may_poll = false;
    if (const CaptureGate::Pass pass; pass) {
      may_poll = true;
      for (const auto& heap : heaps_) heap->stock.collect(true);
    }
    const Fit fit = fit_for(request, spare_slack());
    for (const auto& heap : heaps_) {
      if (is_cacheable(request) && heap->find(request, fit) != nullptr) return success;
    }
    const size_t given_back = given_back_ - attempt.given_back_before;
    const size_t shortfall = attempt.by_cap ? account.ledger.shortfall(attempt.needed)
                                            : minus_or_zero(attempt.device_shortfall, given_back);
    if (shortfall == 0) return success;

    Victims victims;
    // Free chunks all go, so that the arena can grow into one large one.
    if (policy.mode == PoolMode::arena) {
      take_all_idle(victims);
    } else {
      take_idle(victims, shortfall);
    }
    if (victims.empty() && !may_poll) take_pending(victims, shortfall);
    const bool others_are_busy = evicting_ > 0 || (attempt.by_cap && account.ledger.promised() > 0);
    const bool waits_for_pending = may_poll && attempt.could_fit;
    Status status = success;
    if (!victims.empty()) {
      status = evict(victims, lock);
    } else if (others_are_busy || (waits_for_pending && any_pending(&horizon))) {
      status = await_pending(lock, lifetimes);
      if (others_are_busy && attempt.by_cap &&
          attempt.needed > account.ledger.most_room(account.totals().used)) {
        return success;  // they got there first; the next try will say so
      }
    } else if (waits_for_pending && any_pending()) {
      return await_pending(lock, lifetimes);
    } else {
      return given_back > 0 ? success : out_of_memory;
    }
    if (status != success) return status;
  }
}

size_t Pool::release(std::optional<StreamScope> only) {
  std::shared_lock lifetimes(context_lifetimes());
  Exclusive lock(*this);
  const Horizon horizon = horizon_of(heaps_);
  size_t freed = 0;
  for (;;) {
    Victims victims;
    bool unfinished = false;
    if (const CaptureGate::Pass pass; pass && only) {
      for (size_t i = 0; i < horizon.size(); ++i) {
        Heap& heap = *heaps_[i];
        Lane* lane = heap.records.shelf(*only->context, {}).find_lane(only->stream);
        if (lane == nullptr) continue;
        while (Block* block = heap.stock.collect_one(*lane)) {
          if (block->is_whole()) victims.push_back(take_victim(heap, *block));
        }
        unfinished |=
            !lane->in_order_freed.empty() && lane->in_order_freed.front().serial <= horizon[i];
      }
    } else if (pass) {
      for (const auto& heap : heaps_) heap->stock.collect(true);
      unfinished = any_pending(&horizon);
    }
    if (!only) take_all_idle(victims);
    if (evict(victims, lock, &freed) != success || !unfinished ||
        await_pending(lock, lifetimes) != success) {
      return freed;
    }
  }
}

}  // namespace vramshim
