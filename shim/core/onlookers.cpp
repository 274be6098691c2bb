#include "shim/core/onlookers.h"

#include "pool/decay.h"
#include "shim/core/background.h"

namespace vramshim {

void serve_onlookers(Listener thread) {
  for_each_listed_pool([&](Pool& pool, Context* device) {
    Publisher* publisher = pool.account.publisher;
    if (publisher == nullptr) return;
    publisher->note_listening(thread, true);
    publisher->answer_trim([&] { reclaim_for_group(pool, device, unlimited); });
    const PoolLock lock(pool, PoolLock::central);
    publisher->publish(pool.account);
  });
}

void stop_serving_onlookers(Listener thread) {
  for_each_listed_pool([&](Pool& pool, Context*) {
    if (Publisher* publisher = pool.account.publisher) publisher->note_listening(thread, false);
  });
}

bool needs_thread_for_onlookers(const Knobs& knobs) {
  // With DECAY=off no thread is wanted, and with an age the decay's own is there.
  if (knobs.decay) return false;
  const bool keeps_blocks = knobs.cache && (knobs.cache->is_share() || knobs.cache->bytes > 0);
  return keeps_blocks || knobs.reserve || !knobs.host_cache_is_auto;
}

void publish_at_exit() {
  for (const Account* account : active_accounts()) {
    if (account->publisher != nullptr) account->publisher->publish(*account);
  }
}

}  // namespace vramshim
