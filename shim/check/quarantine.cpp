#include "shim/check/quarantine.h"

#include "base/log.h"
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

}  // namespace

void warn_of_unread_guard() {
  static constinit std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  log(LogLevel::warn,
      "some blocks are not checked: the program is thousands of frees ahead of its stream");
}

void catch_up_with(DeviceContext& context, Nanoseconds patience) {
  Fence fence;
  {
    const CaptureGate::Pass pass;
    if (!pass) return;
    if (patience == for_ever) context.wait();
    if (patience != for_ever || context.wait_may_end_early()) fence.add_context(context);
  }
  for (const Nanoseconds start = now(); now() - start < patience; sleep_for(100 * microsecond)) {
    const CaptureGate::Pass pass;
    if (!pass || fence.poll() || (fence.stuck_on() != nullptr && context.is_idle())) return;
  }
}

bool Quarantine::is_backed_up() const {
  return pending_bytes_ > 2 * capacity() || pending_blocks_ >= most_blocks;
}

void Quarantine::count_pending(const GuardedBlock& block, int sign) {
  if (block.guard_copy != nullptr) return;
  pending_bytes_ += sign * block.core.size;
  pending_blocks_ += sign;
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
    count_pending(*block, -1);
    if (block->guard_copy != nullptr) {
      pending_.pop_front();
      continue;
    }
    Queue& queue = block->was_freed_on_stream ? freed_on_stream_ : freed_plainly_;
    queue.bytes += block->core.size;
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
  queue.bytes -= (*block)->core.size;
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
    block->fence.absorb(std::move(block->guard_written));
    // It is looked at now if its work is done, and else in its turn.
    pending_.insert(block->fence.is_empty() ? pending_.begin() : pending_.end(), block);
    count_pending(*block, 1);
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
  if (const CaptureGate::Pass pass; pass) block->guard_written.poll();
  if (!block->guard_written.is_empty()) return;
  const Inspection inspection{block, Inspection::Step::guard};
  inspector.run({&inspection, 1}, std::nullopt, faults);
}

size_t Quarantine::examine(std::span<const BlockRef> live, StackId asked_by,
                           std::vector<Fault>& faults) {
  const Lock lock(mutex_);
  Batch finished;
  take_finished(true, finished);
  inspector.run(finished.inspections, std::nullopt, faults);

  std::vector<Inspection> all;
  size_t left_out = pending_.size();
  for (const BlockRef& block : live) {
    if (block->is_freed) continue;
    if (const CaptureGate::Pass pass; pass) block->guard_written.poll();
    if (block->guard_written.is_empty()) {
      all.push_back({block, Inspection::Step::guard});
    } else {
      ++left_out;
    }
  }
  for (const Queue* queue : {&freed_plainly_, &freed_on_stream_}) {
    for (const BlockRef& block : queue->blocks) all.push_back({block, Inspection::Step::poison});
  }
  inspector.run(all, asked_by, faults);
  return left_out;
}

// With `is_short`, also those that only other contexts' work holds up: the core can deal with that.
bool Quarantine::drain_finished(Filter is_wanted, bool is_short, std::vector<Fault>& faults) {
  Batch batch;
  {
    const Lock lock(mutex_);
    Batch finished;
    take_finished(true, finished);
    inspector.run(finished.inspections, std::nullopt, faults);
    for (Queue* queue : {&freed_plainly_, &freed_on_stream_}) {
      for (auto next = queue->blocks.begin(); next != queue->blocks.end();) {
        if (const auto block = next++; is_wanted(**block)) take(*queue, block, batch);
      }
    }
    for (auto next = pending_.begin(); is_short && next != pending_.end();) {
      const auto block = next++;
      if (!is_wanted(**block) || (*block)->was_freed_on_stream) continue;
      batch.inspections.push_back({*block, Inspection::Step::guard});
      count_pending(**block, -1);
      batch.leaving.splice(batch.leaving.end(), pending_, block);
    }
    inspector.run(batch.inspections, std::nullopt, faults);
  }
  release(batch.leaving, true);
  return !batch.leaving.empty();
}

// Without us that stream could have their memory at once, and its work may be waiting for the
// caller.
bool Quarantine::drain_in_order(Filter is_wanted, StreamScope asking) {
  auto& context = static_cast<DeviceContext&>(*asking.context);
  const Stream stream(Stream::handle_of(asking.stream));
  const CaptureGate::Pass pass;
  std::vector<BlockRef> leaving;
  if (pass) {
    const auto use = context.lock.use();
    const Lock lock(mutex_);
    for (auto next = pending_.begin(); next != pending_.end();) {
      const auto place = next++;
      GuardedBlock& block = **place;
      if (!is_wanted(block) || block.guard_copy != nullptr || block.freed_on != asking) continue;
      leaving.push_back(*place);
      count_pending(block, -1);
      block.is_kept = false;
      if (inspector.copy_guard(block, stream)) {
        block.fence.add_stream(context, stream.handle);
      } else {
        warn_of_unread_guard();
        pending_.erase(place);
      }
    }
  }
  Vendor& vendor = context.vendor;
  for (const BlockRef& block : leaving) {
    if (block->is_current()) {
      vendor.free_memory(block->base(), {.stream = &stream},
                         [&](Address base) { return vendor.free_async(base, stream); });
    }
    registry_.remove(*block);
  }
  return !leaving.empty();
}

bool Quarantine::drain(Filter is_wanted, Nanoseconds patience, const StreamScope* asking,
                       std::vector<Fault>& faults) {
  for (const Nanoseconds start = now();; sleep_for(100 * microsecond)) {
    if (drain_finished(is_wanted, patience > 0, faults)) return true;
    if (asking != nullptr && drain_in_order(is_wanted, *asking)) return true;
    Context* stuck_on = nullptr;
    {
      const Lock lock(mutex_);
      const auto held = std::ranges::find_if(pending_, [&](const BlockRef& block) {
        return block->guard_copy == nullptr && is_wanted(*block);
      });
      if (held == pending_.end()) return false;
      stuck_on = (*held)->fence.stuck_on();
    }
    const CaptureGate::Pass pass;
    if (!pass || now() - start >= patience) return false;
    if (stuck_on != nullptr && (patience != for_ever || stuck_on->wait() != success)) return false;
  }
}

void Quarantine::forget_stream(StreamScope stream) {
  const Lock lock(mutex_);
  for (const BlockRef& block : pending_) {
    if (block->freed_on == stream) block->freed_on.reset();
  }
}

}  // namespace vramshim::check
