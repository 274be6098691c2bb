#include "tracker/group/membership.h"

#include <memory>

#include "base/errno_guard.h"
#include "base/log.h"
#include "base/mutex.h"
#include "tracker/group/lifetime.h"
#include "tracker/group/registry.h"

namespace vramshim {
namespace {

struct JoinedFile {
  std::atomic<GroupFile*> file = nullptr;
  std::atomic<GroupEntry*> first_entry = nullptr;
};

constinit Mutex joining;  // guards writing the next two; no driver call is made under it
constinit JoinedFile joined_group;
constinit JoinedFile joined_user;
constinit Doorbell private_doorbell;
constinit std::atomic<bool> removal_needs_no_warning = false;

void check_caps(const GroupFile& file, const GroupDevice& device) {
  const GroupLayout& group = file.layout();
  for (const uint64_t word : {group.settled_cap(device), group.present_cap(device)}) {
    if (word != 0 && !CapWord::decode(word, 0)) file.fail("is damaged: its cap cannot be read");
  }
}

// Threads that take no lock may still be using this file, but not the one that it replaced.
void retire(GroupFile& removed) REQUIRES(joining) {
  static constinit GroupFile* last_retired = nullptr;
  removed.stop_guarding();
  if (GroupFile* earlier = std::exchange(last_retired, &removed)) earlier->close_descriptor();
}

void warn_of_erasure(const GroupFile& file) {
  static constinit std::atomic<bool> warned = false;
  if (file.is_lost() || file.name().is_of_user() || warned.exchange(true)) return;
  log(LogLevel::warn,
      "the group file {} was emptied while in use: its members write it again and the cap holds, "
      "but their statistics start anew",
      file.name().path());
}

}  // namespace

Membership& Membership::join(const GroupName& name, const DeviceIdentity& identity,
                             size_t asked_cap) {
  const Lock lock(joining);
  auto& [joined_file, first_entry] = name.is_of_user() ? joined_user : joined_group;
  if (GroupFile* old = joined_file; old == nullptr || (name.is_of_user() && old->is_removed())) {
    joined_file = enter_group(name, GroupFile::Access::create).release();
    first_entry = nullptr;
    if (old != nullptr) retire(*old);
  }
  GroupFile& file = *joined_file;
  if (file.was_found_erased()) warn_of_erasure(file);
  for (;;) {
    await_missing_members(file.layout());  // they know the caps, and the order of the devices
    renew_if_unused(file);
    GroupDevice& device = enrol_device(file, identity);
    uint64_t unset = 0;
    device.asked_cap.compare_exchange_strong(unset, file.layout().listed_cap(identity.index));
    check_caps(file, device);
    GroupEntry& entry = enrol_member(file, device, first_entry);
    std::unique_ptr<Membership> joined(new Membership(file, device, entry, identity, asked_cap));
    // If the file was emptied meanwhile, we have nothing to write it again from.
    if (joined->was_erased() || joined->key_ != device_key(identity.api, identity.uuid)) continue;
    if (first_entry == nullptr) {
      first_entry = &entry;
      if (!name.is_of_user()) private_doorbell.ring();
    }
    return *joined.release();
  }
}

void Membership::leave() {
  removal_needs_no_warning = true;
  for (const JoinedFile* joined : {&joined_group, &joined_user}) {
    GroupFile* file = joined->file;
    if (file == nullptr) continue;
    const GroupEntry* entry = joined->first_entry;
    if (entry != nullptr && entry->device == 0) warn_of_erasure(*file);
    leave_group(*file);
  }
}

Membership::Membership(GroupFile& file, GroupDevice& device, GroupEntry& entry,
                       const DeviceIdentity& identity, size_t asked_cap)
    : file_(file),
      device_(device),
      entry_(entry),
      key_(device.key),
      life_(entry.life),
      device_total_(identity.total_bytes),
      asked_cap_(asked_cap),
      is_host_(identity.is_host()) {}

Doorbell& Membership::doorbell() {
  GroupEntry* entry = joined_group.first_entry;
  return entry != nullptr ? entry->bell : private_doorbell;
}

Doorbell& Membership::user_doorbell() {
  static constinit Doorbell meanwhile;
  GroupEntry* entry = joined_user.first_entry;
  return entry != nullptr ? entry->bell : meanwhile;
}

size_t Membership::decoded(uint64_t (GroupLayout::*which)(const GroupDevice&) const) const {
  if (is_host_) return unlimited;
  const unsigned restorations = restoring_;
  const auto is_blank = [&] {
    return was_erased() || restorations % 2 == 1 || restoring_ != restorations;
  };
  uint64_t word = (group().*which)(device_);
  // Set at each look, since a process that arrived with us may have taken the group for unused.
  if (word == 0 && asked_cap_ != unlimited && !is_blank()) {
    const uint64_t ours = CapWord::encode(Amount{.bytes = asked_cap_});
    if (device_.asked_cap.compare_exchange_strong(word, ours)) word = ours;
  }
  const auto cap = word == 0 ? unlimited : CapWord::decode(word, device_total_);
  const bool is_intact = cap && !file_.is_lost() && group().signature == GroupSignature{} &&
                         device_.key == key_ && entry_.life == life_ &&
                         entry_.device == group().place_of(device_) &&
                         &entry_ < std::to_address(group().used_entries().end());
  if (is_intact) backup_.note_caps();
  if (!is_damaged_ && !file_.is_lost() && is_blank()) {
    const uint64_t last = backup_.present_cap();
    return last == 0 ? asked_cap_ : CapWord::decode(last, device_total_).value_or(0);
  }
  if (!is_intact && !is_damaged_.exchange(true)) {
    log(LogLevel::warn, "the group file {} has been damaged; this process can get no more memory",
        file_.name().path());
  }
  return is_damaged_ ? 0 : *cap;
}

size_t Membership::cap() const {
  return std::min(outer_cap_.load(), decoded(&GroupLayout::present_cap));
}
size_t Membership::settled_cap() const {
  return group().settled_cap(device_) != 0 ? decoded(&GroupLayout::settled_cap) : cap();
}

// `device` goes first, so that a second erasure is noticed, and `life` last, when all is true.
void Membership::restore(FunctionRef<void()> write_counts) {
  const ErrnoGuard errno_guard;
  ++restoring_;
  entry_.device = group().place_of(device_);
  summon_members(file_);
  backup_.restore();
  write_counts();
  entry_.life = life_;
  ++restoring_;
  try {
    warn_of_erasure(file_);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the caller may be a free
  }
}

Membership::Peers Membership::peers() const {
  Peers sum;
  for_each_peer([&](const GroupEntry& peer) {
    const size_t reserved = peer.reserved;
    const size_t cached = std::min(reserved, peer.cached());
    sum = {plus_or_max(sum.needed, peer.needed()), plus_or_max(sum.in_use, reserved - cached),
           plus_or_max(sum.cached, cached)};
  });
  return sum;
}

size_t Membership::peers_claimed() const {
  size_t sum = 0;
  for_each_peer([&](const GroupEntry& peer) { sum = plus_or_max(sum, peer.claimed); });
  return sum;
}

size_t Membership::peers_claimed_or_asking() const {
  size_t sum = 0;
  for_each_peer([&](const GroupEntry& peer) { sum = plus_or_max(sum, peer.claimed_or_asking()); });
  return sum;
}

bool Membership::reap() const {
  const ErrnoGuard errno_guard;
  if (!is_of_user_ && !removal_needs_no_warning && file_.is_removed() &&
      !removal_needs_no_warning.exchange(true)) {
    log(LogLevel::warn,
        "the group file {} has been removed: processes that start now will not share this cap",
        file_.name().path());
  }
  const bool waited = !was_erased() && await_missing_members(group());
  return vramshim::reap(file_, &device_) || waited;
}

void Membership::copy_usage(const Stats& live) {
  const Totals totals = live.totals();
  Stats& copy = entry_.stats;
  copy.usage.front().used.set(minus_or_zero(totals.used, live.withheld));
  copy.usage.front().idle.set(totals.cached);
  copy.caches.set(1);
  entry_.is_silent = false;
}

// One that is stopped is waited for once, by whoever asks first.
bool Membership::poll_peers() const {
  constexpr Nanoseconds patience = 400 * millisecond;
  std::vector<std::pair<GroupEntry*, uint64_t>> polled;
  for_each_peer([&](GroupEntry& peer) {
    if (peer.reserved <= peer.overhead || peer.is_silent != 0) return;
    polled.emplace_back(&peer, group().ask_to_shed(peer, 0));
  });
  const Nanoseconds began = now();
  for (const auto& [peer, request] : polled) {
    while (peer->answers < request && is_present(file_, *peer) && now() - began < patience) {
      sleep_for(std::clamp((now() - began) / 4, 20 * microsecond, 10 * millisecond));
    }
    if (peer->answers < request) peer->is_silent = true;
  }
  return !polled.empty();
}

// Each says what it is asking before it reads the others, so of two that race at least one sees
// the other.
bool Membership::try_claim(size_t bytes) {
  entry_.asking = bytes;
  const bool fits = !any_member_is_missing(group()) &&
                    plus_or_max(bytes, peers_claimed_or_asking()) <= cap() && !was_erased();
  if (fits) entry_.claimed = bytes;
  entry_.asking = 0;
  return fits;
}

// As with a claim, it is published before the others are read for the last time.
size_t Membership::claim_slack(size_t whole) {
  const auto left_by_peers = [&] {
    size_t left = std::min<size_t>(whole / GroupEntry::slack_step, UINT32_MAX);
    for_each_peer([&](const GroupEntry& peer) { left = minus_or_zero(left, peer.slack); });
    return static_cast<uint32_t>(left);
  };
  const uint32_t held = entry_.slack;
  if (const uint32_t wanted = left_by_peers(); wanted > held) {
    entry_.slack = wanted;
    entry_.slack = std::clamp(left_by_peers(), held, wanted);
  }
  return entry_.slack * GroupEntry::slack_step;
}

void Membership::keep_slack(size_t bytes) {
  const size_t steps = round_up(bytes, GroupEntry::slack_step) / GroupEntry::slack_step;
  if (entry_.slack != steps) entry_.slack = static_cast<uint32_t>(steps);
}

void Membership::publish(size_t claimed, size_t reserved, size_t overhead) {
  if (entry_.claimed != claimed) entry_.claimed = claimed;
  const bool has_grown = reserved > entry_.reserved;
  entry_.reserved.set(reserved);
  entry_.overhead.set(overhead);
  entry_.peak_reserved.raise_to(reserved);
  if (has_grown && !is_of_user_) sample_peaks();
}

void Membership::sample_peaks() {
  const auto is_new_peak = [&](bool keep) {
    Totals sum = stats().totals();
    size_t reserved = entry_.reserved;
    size_t overhead = entry_.overhead;
    for_each_peer([&](const GroupEntry& peer) {
      const Totals totals = peer.stats.totals();
      sum.live += totals.live;
      sum.used += totals.used;
      reserved += peer.reserved;
      overhead += peer.overhead;
    });
    Stats& peaks = device_.departed;
    if (keep) {
      // Peers change while we add them up, but their sum never passes the cap.
      const size_t most = std::max<size_t>(cap(), entry_.reserved);
      if (device_.peak_reserved.raise_shared(std::min(reserved, most))) {
        device_.overhead_at_peak.set(overhead);
      }
      peaks.peak_live.raise_shared(std::min(sum.live, most));
      peaks.peak_used.raise_shared(std::min(sum.used, most));
    }
    return reserved > device_.peak_reserved || sum.live > peaks.peak_live ||
           sum.used > peaks.peak_used;
  };
  if (!is_new_peak(false)) return;
  reap_casually(file_);  // the dead hold nothing
  is_new_peak(true);
}

bool Membership::is_over_cap() const {
  return plus_or_max(entry_.claimed, peers_claimed()) > cap();
}

size_t Membership::excess() const {
  if (entry_.spare() == 0 || !is_over_cap()) return 0;
  reap_casually(file_);
  return minus_or_zero(plus_or_max(entry_.claimed, peers_claimed()), cap());
}

void Membership::answer_requests(FunctionRef<size_t(size_t)> reclaim) {
  const uint64_t requests = entry_.requests;
  if (requests == entry_.answers) return;
  entry_.bytes_shed += reclaim(entry_.bytes_wanted.exchange(0));
  entry_.answers = requests;
}

bool Membership::launcher_summarises() const {
  return group().launcher_summarises && has_launcher(file_);
}

}  // namespace vramshim
