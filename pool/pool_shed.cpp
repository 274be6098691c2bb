// Giving cached memory back from the helper thread: for other processes, and as it grows old. None
// of this happens during a capture.
#include "pool/pool_internals.h"

namespace vramshim {

size_t Pool::shed(Context* device, size_t bytes) {
  // Less than a peer will wait, so that it can be told why it got nothing.
  const Nanoseconds deadline = now() + 700 * millisecond;
  std::shared_lock lifetimes(context_lifetimes());
  Exclusive lock(*this);
  const size_t before = given_back_;
  bool may_trim_vendor = device != nullptr && account.ledger.vendor_reserved() > 0;
  while (given_back_ - before < bytes) {
    const CaptureGate::Pass pass;
    if (!pass) break;
    for (const auto& heap : heaps_) heap->stock.collect(true);
    Victims victims;
    take_idle(victims, bytes - (given_back_ - before));
    if (victims.empty()) take_all_idle(victims);
    if (!victims.empty()) {
      if (evict(victims, lock) != success) break;
    } else if (std::exchange(may_trim_vendor, false)) {
      lock.unlock();
      device->trim_vendor_pools();
      read_unseen(*device);
      lock.lock();
    } else if (!any_pending() || now() > deadline || await_pending(lock, lifetimes) != success) {
      break;
    }
  }
  return given_back_ - before;
}

void Pool::decay(Nanoseconds idle_before) {
  const std::shared_lock lifetimes(context_lifetimes());
  const CaptureGate::Pass pass;
  Exclusive lock(*this);  // which sets the heaps' clocks, capture or no capture
  if (!pass) return;
  Victims victims;
  for (const auto& heap : heaps_) {
    Stock& stock = heap->stock;
    stock.collect(true);
    for (const auto oldest : {&Stock::oldest_idle, &Stock::free_chunk}) {
      while (Block* block = (stock.*oldest)()) {
        if (static_cast<Nanoseconds>(block->serial) >= idle_before) break;
        victims.push_back(take_victim(*heap, *block));
      }
    }
  }
  evict(victims, lock);
}

}  // namespace vramshim
