#include "cli/report/tally.h"

namespace vramshim::report {

constexpr size_t most_failures = 200;

Profile::Sample Tally::sample_at(Nanoseconds time) const {
  return {.time = time, .live = live_, .cached = minus_or_zero(reserved_, live_), .cap = cap_};
}

void Tally::catch_up(Holder& holder) const {
  if (holder.peaks_seen != peaks_) holder.use.at_peak = holder.live;
  if (holder.refusals_seen != refusals_) {
    if (holder.refusals_seen == 0) holder.use.at_first_failure = holder.live;
    holder.use.at_failure = holder.live;
  }
  holder.peaks_seen = peaks_;
  holder.refusals_seen = refusals_;
}

Tally::Holder& Tally::holder_of(uint32_t stack) {
  const auto [entry, is_new] = holder_by_stack_.try_emplace(stack, holders_.size());
  if (is_new) holders_.emplace_back().use.site = stack;
  Holder& holder = holders_[entry->second];
  catch_up(holder);
  return holder;
}

void Tally::refuse(const trace::Event& event) {
  cap_ = event.cap;
  last_failure_ = {.when = sample_at(event.time),
                   .asked = event.bytes,
                   .kind = event.kind,
                   .site = event.stack,
                   .allocations_before = allocations_,
                   .by_cap = event.by_cap,
                   .not_ours = event.not_ours};
  if (refusals_++ % failure_stride_ != 0) return;
  failures_.push_back(last_failure_);
  if (failures_.size() < most_failures) return;
  for (size_t kept = 0; kept < most_failures / 2; ++kept) failures_[kept] = failures_[2 * kept];
  failures_.resize(most_failures / 2);
  failure_stride_ *= 2;
}

bool Tally::count(const trace::Event& event) {
  using Type = trace::Event::Type;
  const Profile::Held one{event.bytes, 1};
  switch (event.type) {
    case Type::allocation: {
      Holder& holder = holder_of(event.stack);
      holder.live += one;
      holder.use.allocated += one;
      ++allocations_;
      live_ += event.bytes;
      if (live_ > peak_.live) {
        peak_ = sample_at(event.time);
        ++peaks_;
      }
      break;
    }
    case Type::free:
    case Type::abandonment: {
      Holder& holder = holder_of(event.stack);
      if (holder.live.count == 0 || holder.live.bytes < event.bytes) return false;
      holder.live = {holder.live.bytes - event.bytes, holder.live.count - 1};
      if (event.type == Type::abandonment) holder.use.abandoned += one;
      live_ -= event.bytes;
      break;
    }
    case Type::refusal:
      refuse(event);
      break;
    case Type::ledger:
      reserved_ = event.reserved;
      cap_ = event.cap;
      break;
  }
  timeline_.add(sample_at(event.time));
  return true;
}

Profile::Memory Tally::finish() {
  Profile::Memory memory;
  memory.peak = peak_;
  memory.timeline = timeline_.samples();
  memory.refusals = refusals_;
  memory.failures = failures_;
  if (refusals_ > 0 && (refusals_ - 1) % failure_stride_ != 0) {
    memory.failures.push_back(last_failure_);
  }
  memory.sites.reserve(holders_.size());
  for (Holder& holder : holders_) {
    catch_up(holder);
    holder.use.leaked = holder.live;
    holder.use.leaked += holder.use.abandoned;
    memory.total += holder.use;
    memory.sites.push_back(holder.use);
  }
  return memory;
}

}  // namespace vramshim::report
