#include "shim/check/quarantine.h"

#include "pool/capture_gate.h"

namespace vramshim::check {
namespace {

constexpr size_t most_blocks = 1024;
constexpr size_t most_bytes = 256 * MiB;

void give_to_core(const GuardedBlock& block, bool needs_memory) {
  Vendor& vendor = block.vendor();
  DeviceContext* context = block.usable_context();
  if (context == nullptr || !block.is_current()) return;
  if (!block.was_freed_on_stream) {
    const FreeCall call{.is_for_pinned = block.is_on_host(), .is_idle = block.fence.is_empty()};
    vendor.free_memory(block.base(), call,
                       [&](Address base) { return context->evict(base, block.core.kind); });
    return;
  }
  context->with_private_stream([&](void* handle) {
    const Stream stream(handle);
    vendor.free_memory(block.base(), {.stream = &stream},
                       [&](Address base) { return vendor.free_async(base, stream); });
    // A vendor's pool gives up only what a wait has seen freed.
    return needs_memory ? vendor.wait_for_stream(handle) : success;
  });
}

size_t held_bytes(const GuardedBlock& block) {
  return block.guard_copy == nullptr ? block.bytes : 0;
}

}  // namespace

bool catch_up_with(DeviceContext& context, Nanoseconds patience) {
  Fence fence;
  {
    const CaptureGate::Pass pass;
    if (!pass) return false;
    if (patience == for_ever && !context.wait_may_end_early()) return context.wait() == success;
    fence.add_context(context);
  }
  for (const Nanoseconds start = now();; sleep_for(100 * microsecond)) {
    const CaptureGate::Pass pass;
    if (!pass) return false;
    if (fence.poll() || (fence.stuck_on() != nullptr && context.is_idle())) return true;
    if (now() - start >= patience) return false;
  }
}

size_t Quarantine::capacity() const {
  const Account& account = device.pool.account;
  return std::min({most_bytes, account.ledger.cap() / 16, account.device.total_bytes / 16});
}

// A stream that is stuck must not hold up the others, so its block goes to the back.
void Quarantine::take_finished(bool polls_all, Batch& batch) {
  const CaptureGate::Pass pass;
  for (size_t left = pass ? pending_.size() : 0; left > 0; --left) {
    const BlockRef& block = pending_.front();
    if (!block->fence.poll()) {
      pending_.splice(pending_.end(), pending_, pending_.begin());
      if (polls_all) continue;
      break;
    }
    const bool poisons = !block->is_poisoned && block->is_kept;
    batch.inspections.push_back(
        {block, poisons ? Inspection::Step::guard_then_poison : Inspection::Step::guard});
    pending_bytes_ -= held_bytes(*block);
    if (block->guard_copy != nullptr) {
      pending_.pop_front();
      continue;
    }
    Queue& queue = block->was_freed_on_stream ? freed_on_stream_ : freed_plainly_;
    queue.bytes += block->bytes;
    queue.blocks.splice(block->is_kept ? queue.blocks.end() : queue.blocks.begin(), pending_,
                        pending_.begin());
  }
  has_pending_ = !pending_.empty();
}

void Quarantine::take(Queue& queue, std::list<BlockRef>::iterator block, Batch& batch) {
  // One that has only just come has nothing to show yet.
  const bool is_new = std::ranges::count(batch.inspections, *block, &Inspection::block) > 0;
  if ((*block)->is_kept && (!is_new || (*block)->is_poisoned)) {
    batch.inspections.push_back({*block, Inspection::Step::poison});
  }
  queue.bytes -= (*block)->bytes;
  batch.leaving.splice(batch.leaving.end(), queue.blocks, block);
}

void Quarantine::take_surplus(Queue& queue, Batch& batch) {
  while (!queue.blocks.empty() && (!queue.blocks.front()->is_kept || queue.bytes > capacity() ||
                                   queue.blocks.size() > most_blocks)) {
    take(queue, queue.blocks.begin(), batch);
  }
}

void Quarantine::release(const std::list<BlockRef>& blocks, bool needs_memory) {
  for (const BlockRef& block : blocks) {
    give_to_core(*block, needs_memory);
    registry_.remove(*block);
  }
}

void Quarantine::admit(const BlockRef& block, bool has_waited, std::vector<Fault>& faults) {
  Batch batch;
  {
    const Lock lock(mutex_);
    // It is looked at now if its work is done, and else in its turn.
    pending_.insert(block->fence.is_empty() ? pending_.begin() : pending_.end(), block);
    pending_bytes_ += held_bytes(*block);
    take_finished(has_waited, batch);
    take_surplus(freed_on_stream_, batch);
    if (has_waited) take_surplus(freed_plainly_, batch);
    inspector.run(batch.inspections, std::nullopt, faults);
  }
  release(batch.leaving, false);
}

void Quarantine::advance(std::vector<Fault>& faults) {
  if (!has_pending_) return;
  Batch batch;
  {
    const Lock lock(mutex_);
    take_finished(false, batch);
    if (!batch.inspections.empty()) take_surplus(freed_on_stream_, batch);
    inspector.run(batch.inspections, std::nullopt, faults);
  }
  release(batch.leaving, false);
}

// The lock also keeps the block from the core while another thread examines it.
void Quarantine::read_guard(const BlockRef& block, std::vector<Fault>& faults) {
  const Lock lock(mutex_);
  if (block->is_ordered) return;  // its guard may not be there yet
  const Inspection inspection{block, Inspection::Step::guard};
  inspector.run({&inspection, 1}, std::nullopt, faults);
}

void Quarantine::examine(std::span<const BlockRef> live, StackId asked_by,
                         std::vector<Fault>& faults) {
  const Lock lock(mutex_);
  Batch finished;
  take_finished(true, finished);
  inspector.run(finished.inspections, std::nullopt, faults);

  std::vector<Inspection> all;
  for (const BlockRef& block : live) {
    if (!block->is_freed) all.push_back({block, Inspection::Step::guard});
  }
  for (const Queue* queue : {&freed_plainly_, &freed_on_stream_}) {
    for (const BlockRef& block : queue->blocks) all.push_back({block, Inspection::Step::poison});
  }
  inspector.run(all, asked_by, faults);
}

bool Quarantine::empty(const Pool* pool, Nanoseconds patience, std::vector<Fault>& faults) {
  const auto is_wanted = [&](const BlockRef& block) {
    return pool == nullptr || &block->core.pool() == pool;
  };
  for (bool has_waited = patience == 0;; has_waited = true) {
    Batch finished;
    Batch batch;
    std::set<Context*> busy;
    {
      const Lock lock(mutex_);
      take_finished(true, finished);
      inspector.run(finished.inspections, std::nullopt, faults);
      for (Queue* queue : {&freed_plainly_, &freed_on_stream_}) {
        for (auto next = queue->blocks.begin(); next != queue->blocks.end();) {
          if (const auto block = next++; is_wanted(*block)) take(*queue, block, batch);
        }
      }
      for (auto next = pending_.begin(); next != pending_.end();) {
        const auto place = next++;
        const BlockRef& block = *place;
        if (!is_wanted(block) || block->guard_copy != nullptr) continue;
        if (block->was_freed_on_stream) {
          block->fence.for_each_context([&](Context& context) { busy.insert(&context); });
        } else if (pool != nullptr && patience > 0) {
          // Only other contexts' work is left, which the core knows how to deal with.
          batch.inspections.push_back({block, Inspection::Step::guard});
          pending_bytes_ -= block->bytes;
          batch.leaving.splice(batch.leaving.end(), pending_, place);
        }
      }
      inspector.run(batch.inspections, std::nullopt, faults);
    }
    release(batch.leaving, true);
    if (!batch.leaving.empty() || busy.empty() || has_waited) return !batch.leaving.empty();
    for (Context* context : busy) catch_up_with(static_cast<DeviceContext&>(*context), patience);
  }
}

}  // namespace vramshim::check
