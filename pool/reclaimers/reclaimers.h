// The ways to make room for an allocation that has failed, and their order. Each returns `success`
// if another try is worth making, `out_of_memory` if it cannot help, or a failure of the vendor's.
#pragma once

#include <tuple>

#include "pool/attempt.h"

namespace vramshim {

constexpr Status helped_if(bool helped) { return helped ? success : out_of_memory; }

// No later reclaimer is to be tried. No vendor has this code.
constexpr Status give_up = -3;

// Other threads can take the room that we make, again and again; but not for ever.
constexpr int most_rounds = 1000;

// Asks for no more than the request needs.
struct DropExtra {
  Status operator()(Attempt& attempt) const {
    const bool had_extra =
        !attempt.by_cap && attempt.plan.has_extra() && attempt.plan.traits != uncached;
    return helped_if(attempt.is_lean = had_extra);
  }
};

// Takes back what dead peers held, and learns what the living have freed.
struct DeadMembers {
  int rounds = 0;
  bool has_polled = false;
  Status operator()(Attempt& attempt) UNDER_NO_LOCK;
};

// Steps back from a peer whose claim came at the same instant as ours.
struct CollidingPeer {
  Status operator()(Attempt& attempt) const UNDER_NO_LOCK;
};

// Gives back idle blocks, and waits for pending ones and for other threads' evictions.
struct CachedBlocks {
  int rounds = 0;
  Status operator()(Attempt& attempt) UNDER_NO_LOCK;
};

// Gets back the blocks that the checker holds in quarantine.
struct WithheldBlocks {
  int rounds = 0;
  Status operator()(Attempt& attempt) UNDER_NO_LOCK {
    if (++rounds > most_rounds || !attempt.pool.release_withheld()) return out_of_memory;
    attempt.vendor = {};  // the vendor's pools have more to give now
    return success;
  }
};

// Cuts a piece although a capture is open: the chunks may fill the cap, and cannot be given back.
struct PieceDuringCapture {
  Status operator()(Attempt& attempt) const UNDER_NO_LOCK;
};

// Trims the vendor's own pools.
struct VendorPoolTrim {
  Status operator()(Attempt& attempt) const UNDER_NO_LOCK;
};

// Asks those who share a cap, in the group or as one user, for their idle blocks.
struct GroupPeers {
  Status operator()(Attempt& attempt) const UNDER_NO_LOCK;
};

// Asks the user's other processes for theirs, once, if the device itself has no room.
struct OtherProcesses {
  bool has_asked = false;
  Status operator()(Attempt& attempt) UNDER_NO_LOCK;
};

// Asks for the size as the program gave it.
struct ExactSize {
  Status operator()(Attempt& attempt) const {
    const bool may_help = !attempt.plan.is_reserve && !attempt.pool.policy.holds_spills &&
                          attempt.plan.needed > attempt.request.bytes;
    return helped_if(may_help && !std::exchange(attempt.is_exact, true));
  }
};

class Reclaimers {
 public:
  // Stops at the first that helps.
  Status run(Attempt& attempt) UNDER_NO_LOCK {
    Status status = out_of_memory;
    std::apply([&](auto&... next) { return (((status = next(attempt)) == out_of_memory) && ...); },
               in_order_);
    return status == give_up ? out_of_memory : status;
  }

 private:
  std::tuple<DropExtra, DeadMembers, CollidingPeer, CachedBlocks, WithheldBlocks,
             PieceDuringCapture, VendorPoolTrim, GroupPeers, OtherProcesses, ExactSize>
      in_order_;
};

// When none of them helps, VRAMSHIM_RETRY keeps starting again.
class Retry {
 public:
  Retry(const Policy& policy, const Request& request) : policy_(policy), request_(request) {}

  // Sleeps for a moment, unless the time is up. A framework would first free its own cache, which
  // it cannot do while we keep it waiting.
  bool wait(bool could_help = true) {
    if (policy_.retry == 0) return false;
    if (deadline_ < 0) deadline_ = caller_will_ask_again() ? 0 : now() + policy_.retry;
    if (!could_help || now() >= deadline_) return false;
    sleep_for(millisecond);
    return true;
  }

  bool caller_will_ask_again() {
    const auto ask = policy_.caller_will_ask_again;
    if (!asks_again_) asks_again_ = ask != nullptr && ask(request_);
    return *asks_again_;
  }

 private:
  const Policy& policy_;
  const Request& request_;
  Nanoseconds deadline_ = -1;  // until the first wait
  std::optional<bool> asks_again_;
};

// For a vendor whose failure would come too late, or not at all. False if the device is known to be
// short of `bytes` even so.
bool make_room_beforehand(Pool& pool, const Request& request, size_t bytes) UNDER_NO_LOCK;
// The same for a call that is not ours to charge.
void make_room_for_unseen(Pool& pool, Context& context, size_t bytes) UNDER_NO_LOCK;

}  // namespace vramshim
