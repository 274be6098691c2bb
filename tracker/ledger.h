// Enforces the process's own cap, its group's and its user's. Bytes are reserved before the driver
// is asked, so neither threads nor processes can race past them.
#pragma once

#include <atomic>
#include <string>

#include "base/units.h"
#include "tracker/counter.h"

namespace vramshim {

class Membership;
struct DeviceIdentity;

// What the machine's policy allows. It is never changed or freed, so it may be read under no lock.
struct UserCap {
  size_t bytes = unlimited;
  std::string scope;                 // whom it is for, and where it is written
  Membership* membership = nullptr;  // without one, it holds for this process alone

  bool operator==(const UserCap&) const = default;
};

// Its owner's lock guards it.
class Ledger {
 public:
  Ledger(size_t own_cap, Membership* membership) : own_cap_(own_cap), membership_(membership) {}

  Membership* membership() const { return membership_; }
  size_t own_cap() const { return own_cap_; }
  const UserCap* user_cap() const { return user_cap_; }
  Membership* user_membership() const {
    const UserCap* user = user_cap();
    return user != nullptr ? user->membership : nullptr;
  }
  void set_user_cap(const UserCap& cap);
  size_t cap() const;  // the lowest of the three
  bool is_capped() const { return cap() != unlimited; }

  // These four need no lock. Of the group and the user, this is the one that leaves less room.
  const Membership* tightest_membership() const;
  // Stops counting the peers that have died. True if there was one.
  bool reap_peers() const;
  // Has the user's other processes say what they have in use now. False if there are none.
  bool poll_peers() const;
  size_t cached_by_peers() const;

  size_t reserved() const { return held_ + vendor_reserved_ + overhead_; }
  size_t peak_reserved() const { return peak_reserved_; }
  size_t vendor_reserved() const { return vendor_reserved_; }
  size_t overhead() const { return overhead_; }
  // The part of `peak_reserved` that was overhead.
  size_t overhead_at_peak() const {
    return peak_reserved_ > earlier_peak_ ? overhead_ : overhead_at_earlier_peak_;
  }
  size_t in_flight() const { return in_flight_; }  // reserved, and not yet committed

  bool is_overdrawn() const { return most_room(minus_or_zero(held_ + vendor_reserved_, 1)) == 0; }
  size_t room() const;
  // What must be given back before `bytes` may be reserved.
  size_t shortfall(size_t bytes, bool beside_peers_asking) const;
  size_t shortfall_in(const Membership& shared, size_t bytes, bool beside_peers_asking) const;
  size_t own_shortfall(size_t bytes) const;
  // The room beside blocks of `used` bytes, if every member gave back all that it could.
  size_t most_room(size_t used) const;
  // The room as the program is told it: all that is cached counts as free.
  size_t reported_room(size_t cached) const;

  [[nodiscard]] bool reserve(size_t bytes) {
    const size_t claim = plus_or_max(claimed(), bytes);
    if (claim > own_cap_ || (has_outer_cap_ && !claim_under_outer_caps(claim))) return false;
    in_flight_ += bytes;
    return true;
  }
  void cancel(size_t bytes) { in_flight_ -= bytes; }
  void commit(size_t bytes) {
    held_ += bytes;
    peak_reserved_.raise_to(reserved());
  }
  void release(size_t bytes) { held_ -= bytes; }

  // The vendor's pools, graphs, contexts and modules change unseen: they are read, not summed.
  void set_unseen(size_t vendor_reserved, size_t overhead) {
    overhead_at_earlier_peak_.set(overhead_at_peak());
    earlier_peak_ = peak_reserved_;
    vendor_reserved_.set(vendor_reserved);
    overhead_.set(overhead);
    peak_reserved_.raise_to(reserved());
  }

  // For an empty ledger that stands for another process, or for a group.
  void recall_peak(size_t reserved, size_t overhead) {
    peak_reserved_.set(reserved);
    earlier_peak_.set(reserved);
    overhead_at_earlier_peak_.set(std::min(overhead, reserved));
  }

  // Slack in live blocks stays under 1% of the cap, or of the device, for a whole group. The first
  // gives the most that this process may have while its lock is held; the second, called before the
  // lock is let go, gives the most that its cache hits may use afterwards.
  size_t claim_slack(const DeviceIdentity& device) const;
  size_t keep_slack(const DeviceIdentity& device, size_t in_use);

  // Tells the peers. Until then a cancelled reservation and its commit look like no change.
  void publish();

 private:
  size_t claimed() const { return reserved() + in_flight_; }
  size_t cap_alone() const;  // if there were no peers
  bool claim_under_outer_caps(size_t bytes);
  void restore_user_entry();
  template <class Visit>
  void for_each_membership(Visit visit) const;
  template <class ByPeers>
  size_t room_beside(size_t taken, ByPeers taken_by_peers) const;

  size_t own_cap_;
  Membership* membership_;
  bool has_outer_cap_ = membership_ != nullptr;  // a group's or a user's
  std::atomic<const UserCap*> user_cap_ = nullptr;
  size_t in_flight_ = 0;
  size_t kept_slack_ = 0;
  Counter held_;
  Counter vendor_reserved_;
  Counter overhead_;
  Counter peak_reserved_;
  Counter earlier_peak_;  // as it was when the overhead was last set
  Counter overhead_at_earlier_peak_;
};

}  // namespace vramshim
