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

}  // namespace

size_t Ledger::cap() const {
  return membership_ == nullptr ? own_cap_ : std::min(own_cap_, membership_->cap());
}

template <class ByPeers>
size_t Ledger::room_beside(size_t taken, ByPeers taken_by_peers) const {
  const size_t own = room_under(own_cap_, taken);
  if (membership_ == nullptr) return own;
  return std::min(own, room_under(membership_->cap(), plus_or_max(taken, taken_by_peers())));
}

size_t Ledger::room() const {
  return room_beside(claimed(), [&] { return membership_->peers_claimed(); });
}

size_t Ledger::most_room(size_t used) const {
  return room_beside(used + overhead_, [&] { return membership_->peers().needed; });
}

size_t Ledger::reported_room(size_t cached) const {
  return room_beside(minus_or_zero(reserved(), cached),
                     [&] { return membership_->peers().in_use; });
}

size_t Ledger::own_shortfall(size_t bytes) const {
  return shortfall_under(own_cap_, claimed(), bytes);
}

size_t Ledger::shortfall(size_t bytes, bool beside_peers_asking) const {
  const size_t own = own_shortfall(bytes);
  if (membership_ == nullptr) return own;
  size_t taken = plus_or_max(claimed(), membership_->peers_claimed());
  if (beside_peers_asking) taken = plus_or_max(taken, membership_->peers_asking());
  return std::max(own, shortfall_under(membership_->cap(), taken, bytes));
}

bool Ledger::promise(size_t bytes) {
  if (own_shortfall(bytes) > 0) return false;
  if (membership_ != nullptr && !membership_->try_claim(plus_or_max(claimed(), bytes)))
    return false;
  promised_ += bytes;
  return true;
}

void Ledger::publish() {
  if (membership_ != nullptr) membership_->publish(claimed(), reserved(), overhead_);
}

}  // namespace vramshim
