// Enforces the process's own cap and its group's. Bytes are reserved before the driver is asked, so
// neither threads nor processes can race past them.
#pragma once

#include "base/units.h"
#include "tracker/counter.h"

namespace vramshim {

class Membership;
struct DeviceIdentity;

// Its owner's lock guards it.
class Ledger {
 public:
  Ledger(size_t own_cap, Membership* membership) : own_cap_(own_cap), membership_(membership) {}

  Membership* membership() const { return membership_; }
  size_t own_cap() const { return own_cap_; }
  size_t cap() const;  // the lower of the two
  bool is_capped() const { return cap() != unlimited; }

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
  size_t own_shortfall(size_t bytes) const;
  // The room beside blocks of `used` bytes, if every member gave back all that it could.
  size_t most_room(size_t used) const;
  // The room as the program is told it: all that is cached counts as free.
  size_t reported_room(size_t cached) const;

  [[nodiscard]] bool reserve(size_t bytes) {
    const size_t claim = plus_or_max(claimed(), bytes);
    if (claim > own_cap_ || (membership_ != nullptr && !claim_in_group(claim))) return false;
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

  // Tells the group. Until then a cancelled reservation and its commit look like no change.
  void publish();

 private:
  size_t claimed() const { return reserved() + in_flight_; }
  bool claim_in_group(size_t bytes);
  bool shares_slack(const DeviceIdentity& device) const;
  template <class ByPeers>
  size_t room_beside(size_t taken, ByPeers taken_by_peers) const;

  size_t own_cap_;
  Membership* membership_;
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
