// One thread slot's part of a pool. A hit, and the free that follows it, touch nothing else.
#pragma once

#include "base/spin_lock.h"
#include "pool/stock.h"

namespace vramshim {

// A heap's parts of the pool's totals. While it stays within them, no total can pass its peak or
// its bound, whatever the other heaps do.
struct Quotas {
  size_t live = 0;
  size_t used = 0;
  size_t slack = 0;
  size_t idle = 0;
  bool watch_age = false;
};

class alignas(cache_line) Heap {
 public:
  Heap(Usage& usage, Rounding rounding) : usage(usage), rounding(rounding), stock(records, usage) {}

  // Guards all that follows. Under it only event calls are made: none waits or allocates.
  SpinLock lock;
  Usage& usage;
  const Rounding rounding;
  Quotas quotas;
  size_t slack = 0;  // in live blocks, beyond the device's own rounding
  uint64_t claims = 0;
  Records records;
  Stock stock;

  // The best cached block for the request: from its stream if there is one, else idle.
  Block* find(const Request& request, const Fit& fit);

  // Takes a cached block, or its front if it is a piece, and hands it out.
  Grant serve(Block& block, const Request& request, const Fit& fit);

  // For a block in no list. `block.requested` is set.
  void hand_out(Block& block, Kind kind, StreamId stream) {
    block.state = State::live;
    block.kind = kind;
    block.stream = stream;
    block.serial = usage.allocations += 1;
    usage.live += block.requested;
    usage.used += block.size;
    slack += slack_in(block);
    if (kind != Kind::device) {
      KindUsage& by_kind = usage.kinds[static_cast<size_t>(kind)];
      by_kind.live += block.requested;
      by_kind.allocations += 1;
    }
  }

  void take_back(Block& block) {
    usage.frees += 1;
    usage.live -= block.requested;
    usage.used -= block.size;
    slack -= slack_in(block);
    if (block.kind != Kind::device)
      usage.kinds[static_cast<size_t>(block.kind)].live -= block.requested;
    block.traits &= ~annotated;
  }

  // Moves a cached whole block here. It keeps its state but is in no list.
  Block& adopt(Block& block, Heap& from);

  bool may_be_at_new_peak() const { return usage.live > quotas.live || usage.used > quotas.used; }
  size_t spare_slack() const { return minus_or_zero(quotas.slack, slack); }

 private:
  size_t slack_in(const Block& block) const {
    return minus_or_zero(block.size, rounding.up(block.requested));
  }
};

}  // namespace vramshim
