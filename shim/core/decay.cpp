#include "shim/core/decay.h"

#include <deque>
#include <map>

#include "pool/decay.h"
#include "shim/core/background.h"
#include "shim/core/process.h"
#include "shim/core/reclaim.h"

namespace vramshim {
namespace {

// A block goes after 1 to 1.5 times its age limit, so by default within 5 s.
constexpr Nanoseconds default_age_limit = 3 * second;
constexpr Nanoseconds spilled_age_limit = 100 * millisecond;
constexpr Nanoseconds rest_while_busy = 50 * millisecond;

constinit std::atomic<bool> decay_is_running = false;

// A hit reads no clock, so a block's time is that of the last checkpoint before its free. It is
// known to be old only if it was freed before a checkpoint that is itself old.
class Checkpoints {
 public:
  explicit Checkpoints(Nanoseconds age_limit) : age_limit_(age_limit) {}

  // Returns how long the thread may rest.
  Nanoseconds visit(Pool& pool, const BackgroundWork& work) {
    const Nanoseconds interval = std::max(age_limit_ / 4, 5 * millisecond);
    const bool is_first = taken_.empty();
    if (is_first || now() - taken_.back().at >= interval) {
      taken_.push_back({checkpoint(pool), now()});
    }
    const auto is_old = [&](size_t index) {
      return index < taken_.size() && now() - taken_[index].at >= age_limit_;
    };
    while (is_old(1)) taken_.pop_front();
    const auto may_go_on = [&] { return static_cast<bool>(work); };
    const bool is_done = !is_old(0) || decay(pool, taken_.front().checkpoint, may_go_on);
    // Not at once, or a loop whose cache comes and goes would start a thread at every turn.
    if (!is_first) stop_decaying_if_done(pool);
    const Nanoseconds until_next = std::max<Nanoseconds>(taken_.back().at + interval - now(), 0);
    return is_done ? until_next : std::min(until_next, rest_while_busy);
  }

 private:
  struct Taken {
    Checkpoint checkpoint;
    Nanoseconds at;
  };

  Nanoseconds age_limit_;
  std::deque<Taken> taken_;
};

bool any_pool_is_decaying() {
  bool found = false;
  for_each_listed_pool([&](Pool& pool, Context*) { found |= pool.is_decaying; });
  return found;
}

// Returns how long the thread may rest.
Nanoseconds visit_pools(std::map<Pool*, Checkpoints>& history) try {
  const BackgroundWork work;
  if (!work) return rest_while_busy;
  const Nanoseconds age_limit = process::knobs().decay.value_or(default_age_limit);
  std::optional<Nanoseconds> rest;
  for_each_listed_pool([&](Pool& pool, Context*) {
    if (pool.is_decaying) {
      const Nanoseconds limit = pool.policy.holds_spills ? spilled_age_limit : age_limit;
      const Nanoseconds own = history.try_emplace(&pool, limit).first->second.visit(pool, work);
      rest = std::min(own, rest.value_or(own));
    }
    if (!pool.is_decaying) history.erase(&pool);
  });
  return std::min(rest.value_or(0), second);
} catch (const std::bad_alloc&) {
  return second;
}

// The request does not say which device it is for.
void give_to_other_process() try {
  const BackgroundWork work;
  for_each_listed_pool([&](Pool& pool, Context* device) {
    if (!work || device == nullptr || !pool.is_decaying) return;
    decay_at_once(pool, [&] { return static_cast<bool>(work); });
    stop_decaying_if_done(pool);
  });
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it will ask again
}

void rest_or_answer(Nanoseconds rest) {
  for (const Nanoseconds end = now() + rest; now() < end;) {
    DeviceBits offered = 0;
    Nanoseconds longest = end - now();
    for_each_listed_pool([&](Pool& pool, Context* device) {
      if (device == nullptr) return;
      if (pool.is_decaying) {
        offered |= bit_of(pool.account.device);
      } else {
        longest = std::min(longest, longest_deafness);  // it may begin to
      }
    });
    if (await_reclaim_request(offered, std::max<Nanoseconds>(longest, 0))) {
      return give_to_other_process();
    }
  }
}

void run_decay() {
  std::map<Pool*, Checkpoints> history;
  while (!program_has_ended()) {
    const Nanoseconds rest = visit_pools(history);
    if (!any_pool_is_decaying()) {
      decay_is_running = false;
      // A pool that began just before that has seen this thread as running.
      if (!any_pool_is_decaying() || decay_is_running.exchange(true)) return;
    }
    rest_or_answer(rest);
  }
}

}  // namespace

void start_decay_thread() {
  if (decay_is_running || decay_is_running.exchange(true)) return;
  if (!start_background_thread(run_decay)) decay_is_running = false;
}

}  // namespace vramshim
