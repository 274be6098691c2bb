#include "shim/core/onlookers.h"

#include "pool/capture_gate.h"
#include "pool/decay.h"
#include "shim/core/background.h"
#include "tracker/board/publisher.h"

namespace vramshim {

void serve_onlookers() {
  for_each_listed_pool([&](Pool& pool, Context* device) {
    Publisher* publisher = pool.account.publisher;
    if (publisher == nullptr) return;
    const bool is_quiet = publisher->note_visit(pool.account.stats);
    // A vendor's pool shrinks unseen, at a wait. A process that allocates reads it for itself.
    if (is_quiet && device != nullptr && pool.vendor_pool.has_idle() &&
        !CaptureGate::capture_is_open()) {
      pool.vendor_pool.read(*device);
    }
    publisher->answer_trim([&] { reclaim_for_group(pool, device, unlimited); });
    const PoolLock lock(pool, PoolLock::central);
    publisher->publish(pool.account);
  });
}

void publish_at_exit() {
  for (const Account* account : active_accounts()) {
    if (account->publisher != nullptr) account->publisher->publish(*account);
  }
}

}  // namespace vramshim
