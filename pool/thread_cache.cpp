#include "pool/thread_cache.h"

#include "pool/capture_gate.h"
#include "pool/pool.h"
#include "tracker/spills.h"
#include "tracker/suballocator.h"
#include "tracker/trace/writer.h"

namespace vramshim {
namespace {

// Lets go of a cache's lock for as long as it lives.
class SCOPED_CAPABILITY CacheUnlocked {
 public:
  explicit CacheUnlocked(ThreadCache& cache) RELEASE(cache_lock) : cache_(cache) {
    cache_.unlock();
  }
  CacheUnlocked(const CacheUnlocked&) = delete;
  ~CacheUnlocked() RELEASE() { cache_.lock(); }

 private:
  ThreadCache& cache_;
};

}  // namespace

ThreadCache::ThreadCache(Pool& pool, size_t number)
    : pool(pool),
      number(number),
      usage(pool.account.stats.usage[number]),
      rounding(number > 0 ? pool.plain.rounding() : pool.policy.rounding),
      claims(number),
      free_lists(usage),
      holdings_(pool.account.holdings[number]) {}

BlockPool* ThreadCache::find_block_pool(Backend& backend, Context& context, const Shape& shape) {
  if (last_found_ == nullptr || last_found_->context != &context ||
      last_found_->backend != &backend || last_found_->shape != shape) {
    const auto found = block_pools_.find({&context, &backend, shape});
    last_found_ = found == block_pools_.end() ? nullptr : &found->second;
  }
  return last_found_;
}

BlockPool& ThreadCache::block_pool(Backend& backend, Context& context, const Shape& shape) {
  if (BlockPool* known = find_block_pool(backend, context, shape)) return *known;
  auto bins = backend.is_cacheable && shape.width == 0 ? std::make_unique<Bins>() : nullptr;
  BlockPool& created = block_pools_[{&context, &backend, shape}];
  created.idle = std::move(bins);
  created.backend = &backend;
  created.context = &context;
  created.context_id = context.id;
  created.shape = shape;
  return created;
}

void ThreadCache::erase(BlockPool& block_pool) {
  last_found_ = nullptr;
  block_pools_.erase({block_pool.context, block_pool.backend, block_pool.shape});
}

BlockPool* ThreadCache::find_plain_pool(Context& context) {
  return find_block_pool(pool.plain, context);
}

StreamCache* ThreadCache::find_stream_cache(Context& context, StreamId stream) {
  BlockPool* plain = find_plain_pool(context);
  return plain == nullptr ? nullptr : plain->find_stream_cache(stream);
}

Block* ThreadCache::find(BlockPool& block_pool, Kind kind, StreamId stream, const Fit& fit) {
  if (block_pool.idle == nullptr) {
    return block_pool.unsized.blocks.empty() ? nullptr : &block_pool.unsized.blocks.front();
  }
  StreamCache* own = kind == Kind::stream_ordered ? block_pool.find_stream_cache(stream) : nullptr;
  Block* on_stream = own == nullptr ? nullptr : own->bins.best_fit(fit.least, fit.most);
  return on_stream != nullptr ? on_stream : block_pool.idle->best_fit(fit.least, fit.most);
}

bool ThreadCache::serve(Block& block, Kind kind, size_t bytes, StreamId stream, StackId stack) {
  INVARIANT(block.cache == this && !block.in_bin.is_linked() && !block.in_queue.is_linked());
  block.block_pool->events.clear(block.fence);
  const bool may_be_peak =
      hand_out(block, kind, block.sized_by_program ? block.requested : bytes, stream);
  if (!block.sized_by_program) note_slack(block, rounding.up(bytes));
  if (pool.policy.is_profiled || pool.policy.holds_spills || stack != no_stack)
    begin_profile(block, stack);
  return may_be_peak;
}

void ThreadCache::begin_profile(Block& block, StackId stack) {
  block.traits |= profiled;
  block.stack = stack;
  if (pool.policy.holds_spills) {
    return note_spilled_block(*block.block_pool->context->device_account(), block, block.stream);
  }
  holdings_.prefetch(stack);
  trace_allocation(pool.account, block, block.stream);
  holdings_.add(stack, block.requested);
  note_segment_begun(pool.account, block);
}

void ThreadCache::end_profile(Block& block, Ending ending) {
  if (pool.policy.holds_spills) {
    Account& account = *block.block_pool->context->device_account();
    return note_spilled_block_ended(account, block, block.stream, ending);
  }
  holdings_.prefetch(block.stack);
  trace_free(pool.account, block, block.stream, ending);
  holdings_.remove(block.stack, block.requested, ending);
  note_segment_ended(pool.account, block, ending);
}

// Slack is common, so it is spared the rest's saving of registers.
void ThreadCache::take_back_unusual(Block& block, Ending ending) {
  if (block.has(has_slack)) slack -= block.size - rounding.up(block.requested);
  block.traits &= ~has_slack;
  if (block.has(annotated | profiled)) end_notes_and_profile(block, ending);
}

void ThreadCache::end_notes_and_profile(Block& block, Ending ending) {
  if (block.has(profiled)) end_profile(block, ending);
  if (block.has(annotated)) notes.erase(&block);
  block.traits &= ~(annotated | profiled);
}

bool ThreadCache::note_time_and_check_age(Block& newest) {
  const Nanoseconds time = pool.policy.clock();
  // In a hot loop the clock would be a sixth of the work, and would mostly say the same.
  readings_this_tick_ = time == free_lists.clock ? readings_this_tick_ + 1 : 0;
  frees_until_clock_ = readings_this_tick_ < 256 ? 0 : 15;
  newest.serial = free_lists.clock = time;
  return time - static_cast<Nanoseconds>(free_lists.oldest_first.front().serial) >
         CacheLimit::unused_after;
}

// A block with no bin is in the central cache, whose lock is the pool's.
Block& ThreadCache::make_idle(Block& block) NO_THREAD_SAFETY_ANALYSIS {
  INVARIANT(block.cache == this && block.fence.is_empty());
  if (block.bin == nullptr) return pool.plain.add_free(block, free_lists.clock);
  free_lists.add_idle(block);
  return block;
}

// The lock is let go around each driver call. The block stays in its lists meanwhile, so that
// others know of it, and they may take it.
ThreadCache::Polled ThreadCache::poll(Block& block) {
  const State state = block.state;
  try {
    block.fence.fill_in();
  } catch (const std::bad_alloc&) {
    return Polled::busy;
  }
  for (bool may_record = true; !block.fence.is_empty();) {
    Fence::Poll step(block.fence);
    {
      const CacheUnlocked meanwhile(*this);
      step.ask(may_record);
    }
    if (peek(block.cache) != this || block.state != state || !step.is_about(block.fence)) {
      return Polled::gone;
    }
    if (!step.apply(block.fence, &block.block_pool->events)) return Polled::busy;
  }
  return Polled::done;
}

// It stops after `patience` blocks that are not done.
void ThreadCache::poll_queue(BlockQueue& queue, size_t patience, bool makes_idle) {
  const uint64_t claims_before = claims;
  // The lender of an event over a whole context that was not done. Nor will its later ones be.
  const LentEvents* held_up = nullptr;
  for (auto next = queue.begin(); next != queue.end() && patience > 0;) {
    Block& block = *next;
    // Another thread may be adding to the queue as fast as we take from it.
    if (block.bin != nullptr && block.serial > claims_before) return;
    const bool is_in_order = block.state == State::deferred && block.is_behind_context_event();
    const LentEvents* lender = is_in_order ? block.fence.lender() : nullptr;
    const Polled polled = lender != nullptr && lender == held_up ? Polled::busy : poll(block);
    if (polled == Polled::gone) return;
    if (is_in_order) block.block_pool->keeps_up = polled == Polled::done;
    ++next;
    if (polled == Polled::busy) {
      if (is_in_order) held_up = block.fence.lender();
      --patience;
    } else if (makes_idle) {
      free_lists.remove(block);
      make_idle(block);
    }
  }
}

void ThreadCache::collect(bool thorough) {
  if (usage.held_back == 0) return;
  const CaptureGate::Pass pass;
  if (!pass) return;
  const CacheLock held(*this);
  auto& streams = free_lists.busy_streams;
  // In rotation, since the list may change whenever the lock is let go.
  for (size_t left = streams.size(); left > 0 && !streams.empty(); --left) {
    StreamCache& stream_cache = streams.front();
    streams.pop_front();
    if (stream_cache.in_order_freed.empty()) continue;
    streams.push_back(stream_cache);
    poll_queue(stream_cache.in_order_freed, 1, true);
  }
  // These finish mostly in order, and there may be thousands.
  poll_queue(free_lists.deferred, thorough ? unlimited : 8, true);
}

void ThreadCache::collect_queue_of(Block& pending) try {
  poll_queue(pending.state == State::on_stream
                 ? pending.block_pool->find_stream_cache(pending.stream)->in_order_freed
                 : free_lists.deferred,
             1, true);
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): a later free will collect
}

void ThreadCache::poll_stream(Context& context, StreamId stream) {
  const CacheLock held(*this);
  if (StreamCache* stream_cache = find_stream_cache(context, stream)) {
    poll_queue(stream_cache->in_order_freed, 1, false);
  }
}

}  // namespace vramshim
