// The lock that spans a pool's caches, and the quotas that are dealt as it is let go.
#include "pool/capture_gate.h"
#include "pool/decay.h"
#include "pool/validate.h"
#include "tracker/board/publisher.h"
#include "tracker/group/membership.h"
#include "tracker/trace/writer.h"

namespace vramshim {

// In a group the counters lie in the shared file, and are lost if that is erased. What is live and
// cached is then counted again from the records; the counts of past calls start anew.
void PoolLock::lock_whole(Pool& pool) NO_THREAD_SAFETY_ANALYSIS {
  pool.mutex_.lock();
  const Nanoseconds time = pool.policy.clock();
  for (ThreadCache* cache : pool.caches()) {
    cache->lock();
    cache->free_lists.clock = time;
  }
  Account& account = pool.account;
  for (Membership* membership = account.ledger.membership();
       membership != nullptr && membership->was_erased();) {
    membership->restore([&]() NO_THREAD_SAFETY_ANALYSIS {
      account.stats.caches.set(pool.caches().size());
      account.stats.own_cap.set(account.ledger.own_cap() + 1);
      for (ThreadCache* cache : pool.caches()) cache->usage = count_usage(*cache);
      account.ledger.publish();
    });
  }
}

void PoolLock::unlock_whole(Pool& pool) NO_THREAD_SAFETY_ANALYSIS {
  Publisher* publisher = pool.account.publisher;
  const bool begins_to_decay =
      pool.policy.start_decay != nullptr && !pool.is_decaying && has_surplus(pool);
  if (begins_to_decay) pool.is_decaying = true;
  pool.deal_quotas();
  publish(pool);
  if (publisher != nullptr) publisher->publish(pool.account);
  for (ThreadCache* cache : pool.caches()) cache->unlock();
  pool.mutex_.unlock();
  if (begins_to_decay) pool.policy.start_decay();
}

void PoolLock::restore_if_erased(Pool& pool) {
  const Membership* membership = pool.account.ledger.membership();
  if (membership != nullptr && membership->was_erased()) pool.renew_quotas();
}

void PoolLock::publish(Pool& pool) NO_THREAD_SAFETY_ANALYSIS {
  pool.account.ledger.publish();
  pool.trace_ledger();
}

void Pool::trace_ledger() {
  if (policy.is_profiled) vramshim::trace_ledger(account);
}

size_t Pool::slack_in_use() const {
  size_t slack = slack_in_flight;
  for (const ThreadCache* cache : caches()) slack += cache->slack;
  return slack;
}

size_t Pool::spare_slack() const {
  if (!gives_slack_) return 0;
  return minus_or_zero(account.ledger.claim_slack(account.device), slack_in_use());
}

size_t Pool::most_idle() const {
  return lacks_headroom() ? 0 : cache_limit.bytes(account.stats.peak_used);
}

void Pool::deal_stream_ordered_quotas(size_t cached) {
  StreamOrderedFigures& ordered = stream_ordered;
  ordered.used = account.stats.live_bytes(Kind::stream_ordered);
  if (ordered.used == 0 && ordered.most_ever_used == 0) return;
  ordered.most_ever_used = std::max(ordered.most_ever_used, ordered.used);
  ordered.reserved = std::clamp(std::min(ordered.most_ever_used, ordered.release_threshold),
                                ordered.used, ordered.used + cached);
  ordered.peak_used = std::max(ordered.peak_used, ordered.used);
  ordered.peak_reserved = std::max(ordered.peak_reserved, ordered.reserved);
  PeakQuota::deal(
      ordered.peak_used, caches(), [](auto* cache) { return cache->stream_ordered_live(); },
      [](auto* cache) NO_THREAD_SAFETY_ANALYSIS -> auto& { return cache->quotas.stream_ordered; });
}

void Pool::deal_quotas() {
  const Totals totals = account.totals();
  account.stats.peak_live.raise_to(totals.live);
  account.stats.peak_used.raise_to(totals.used);
  PeakQuota::deal(
      account.stats.peak_live, caches(), [](auto* cache) -> size_t { return cache->usage.live; },
      [](auto* cache) NO_THREAD_SAFETY_ANALYSIS -> auto& { return cache->quotas.live; });
  PeakQuota::deal(
      account.stats.peak_used, caches(), [](auto* cache) -> size_t { return cache->usage.used; },
      [](auto* cache) NO_THREAD_SAFETY_ANALYSIS -> auto& { return cache->quotas.used; });
  deal_stream_ordered_quotas(totals.cached);

  // The central cache caches nothing unless there are chunks.
  const size_t sharers = std::max<size_t>(caches().size() - (plain.cuts_chunks ? 0 : 1), 1);
  const bool may_begin_to_decay = policy.start_decay != nullptr && !is_decaying;
  const size_t cached_each = may_begin_to_decay
                                 ? minus_or_zero(bytes_kept_idle(*this), totals.cached) / sharers
                                 : unlimited;
  const uint8_t detours = detours_ | (CaptureGate::capture_is_open() ? capture_is_open : 0) |
                          (contexts_ending_ > 0 ? context_is_ending : 0) |
                          (observers_ > 0 ? is_observed : 0);
  for (ThreadCache* cache : caches()) {
    cache->detours = detours;
    cache->quotas.idle = plus_or_max(cache->usage.idle, cached_each);
    cache->quotas.cached = plus_or_max(cache->cached(), cached_each);
  }

  lacked_headroom_ = lacks_headroom();
  size_t idle = 0;
  for (const ThreadCache* cache : block_caches()) idle += cache->usage.idle;
  const size_t most = most_idle();
  const size_t slack = slack_in_use();
  const size_t most_slack = account.ledger.keep_slack(account.device, slack);
  const size_t spare_slack = gives_slack_ ? minus_or_zero(most_slack, slack) : 0;
  for (ThreadCache* cache : block_caches()) {
    const size_t parts = block_caches().size();
    cache->quotas.slack = cache->slack + spare_slack / parts;
    cache->quotas.idle =
        idle > most ? 0 : cache->usage.idle + std::min((most - idle) / parts, cached_each);
    cache->quotas.watch_age = cache_limit.has_grown();
  }
}

}  // namespace vramshim
