#include "tracker/ledger.h"

#include "tracker/group/membership.h"

namespace vramshim {
namespace {

size_t room_under(size_t cap, size_t taken) {
  return cap == unlimited ? unlimited : minus_or_zero(cap, taken);
}

size_t shortfall_under(size_t cap, size_t taken, size_t bytes) {
  return cap == unlimited ? 0 : minus_or_zero(plus_or_max(taken, bytes), cap);
}

size_t slack_under(size_t cap, const DeviceIdentity& device) {
  return std::min(cap, device.total_bytes) / 100;
}

}  // namespace

template <class Visit>
void Ledger::for_each_membership(Visit visit) const {
  if (membership_ != nullptr) visit(*membership_);
  if (Membership* user = user_membership()) visit(*user);
}

void Ledger::set_user_cap(const UserCap& cap) {
  if (cap.membership != nullptr) cap.membership->hold_to(cap.bytes);
  user_cap_ = &cap;
  has_outer_cap_ = true;
}

size_t Ledger::cap_alone() const {
  const UserCap* user = user_cap();
  return user == nullptr ? own_cap_ : std::min(own_cap_, user->bytes);
}

size_t Ledger::cap() const {
  size_t lowest = cap_alone();
  for_each_membership([&](const Membership& shared) { lowest = std::min(lowest, shared.cap()); });
  return lowest;
}

const Membership* Ledger::tightest_membership() const {
  const Membership* user = user_membership();
  if (user == nullptr || membership_ == nullptr) return user != nullptr ? user : membership_;
  const auto room = [](const Membership* shared) {
    return room_under(shared->cap(), shared->peers_claimed_or_asking());
  };
  return room(user) < room(membership_) ? user : membership_;
}

bool Ledger::reap_peers() const {
  bool found = false;
  for_each_membership([&](const Membership& shared) { found |= shared.reap(); });
  return found;
}

bool Ledger::poll_peers() const {
  const Membership* user = user_membership();
  return user != nullptr && user->cap() != unlimited && user->poll_peers();
}

size_t Ledger::cached_by_peers() const {
  size_t most = 0;
  for_each_membership(
      [&](const Membership& shared) { most = std::max(most, shared.peers().cached); });
  return most;
}

template <class ByPeers>
size_t Ledger::room_beside(size_t taken, ByPeers taken_by_peers) const {
  size_t room = room_under(cap_alone(), taken);
  for_each_membership([&](const Membership& shared) {
    room = std::min(room, room_under(shared.cap(), plus_or_max(taken, taken_by_peers(shared))));
  });
  return room;
}

size_t Ledger::room() const {
  return room_beside(claimed(), [](const Membership& shared) { return shared.peers_claimed(); });
}

size_t Ledger::most_room(size_t used) const {
  return room_beside(used + overhead_,
                     [](const Membership& shared) { return shared.peers().needed; });
}

size_t Ledger::reported_room(size_t cached) const {
  return room_beside(minus_or_zero(reserved(), cached),
                     [](const Membership& shared) { return shared.peers().in_use; });
}

size_t Ledger::own_shortfall(size_t bytes) const {
  return shortfall_under(cap_alone(), claimed(), bytes);
}

size_t Ledger::shortfall_in(const Membership& shared, size_t bytes,
                            bool beside_peers_asking) const {
  const size_t by_peers =
      beside_peers_asking ? shared.peers_claimed_or_asking() : shared.peers_claimed();
  return shortfall_under(shared.cap(), plus_or_max(claimed(), by_peers), bytes);
}

size_t Ledger::shortfall(size_t bytes, bool beside_peers_asking) const {
  size_t most = own_shortfall(bytes);
  for_each_membership([&](const Membership& shared) {
    most = std::max(most, shortfall_in(shared, bytes, beside_peers_asking));
  });
  return most;
}

// A claim that cannot fit is never published: a member stopped just then would hold up its peers.
bool Ledger::claim_under_outer_caps(size_t bytes) {
  restore_user_entry();
  bool fits = bytes <= cap_alone();
  for_each_membership([&](const Membership& shared) {
    fits = fits && shortfall_under(shared.cap(), shared.peers_claimed(), bytes) == 0;
  });
  if (!fits) return false;
  for_each_membership([&](Membership& shared) { fits = fits && shared.try_claim(bytes); });
  if (!fits && user_membership() != nullptr) publish();  // the group may have granted it
  return fits;
}

size_t Ledger::claim_slack(const DeviceIdentity& device) const {
  size_t slack = slack_under(cap(), device);
  if (device.is_host()) return slack;
  for_each_membership([&](Membership& shared) {
    slack = std::min(slack, shared.claim_slack(slack_under(shared.cap(), device)));
  });
  return slack;
}

// Only what a member has had a use for, so that one which never needs slack leaves it to others.
size_t Ledger::keep_slack(const DeviceIdentity& device, size_t in_use) {
  const size_t own = slack_under(cap(), device);
  if (device.is_host() || (membership_ == nullptr && user_membership() == nullptr)) return own;
  kept_slack_ = std::max(in_use, std::min(kept_slack_, own));
  for_each_membership([&](Membership& shared) { shared.keep_slack(kept_slack_); });
  return std::min(kept_slack_, own);
}

// No counters lie in the user's file, so there is little to write again.
void Ledger::restore_user_entry() {
  for (Membership* user = user_membership(); user != nullptr && user->was_erased();) {
    user->restore([&] { user->publish(claimed(), reserved(), overhead_); });
  }
}

void Ledger::publish() {
  if (!has_outer_cap_) return;
  restore_user_entry();
  for_each_membership(
      [&](Membership& shared) { shared.publish(claimed(), reserved(), overhead_); });
}

}  // namespace vramshim
