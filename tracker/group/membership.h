// This process's part in its group, or among its user's processes, on one device. Never destroyed.
#pragma once

#include "tracker/account.h"
#include "tracker/group/erasure.h"
#include "tracker/group/file.h"
#include "tracker/group/layout.h"

namespace vramshim {

class Membership {
 public:
  // `asked_cap` may be `unlimited`. Throws a GroupError.
  static Membership& join(const GroupName& name, const DeviceIdentity& device, size_t asked_cap);
  // At exit: the last to leave removes a named group's file. Takes no lock of this process.
  static void leave();

  // Where this process's helper thread listens. It changes once, at the first join.
  static Doorbell& doorbell();
  // The same in the user's file, once that is joined. It changes if the file is made anew.
  static Doorbell& user_doorbell();

  const std::string& group_name() const { return file_.name().name; }
  GroupLayout& group() const { return file_.layout(); }
  const GroupDevice& device() const { return device_; }
  Stats& stats() const { return entry_.stats; }
  bool is_of_user() const { return is_of_user_; }
  bool file_is_removed() const { return file_.is_removed(); }

  // 0 once the file is damaged.
  size_t cap() const;
  // As it was before any `vramshim limit`.
  size_t settled_cap() const;
  // A cap that is not in the file.
  void hold_to(size_t cap) { outer_cap_ = cap; }

  template <class Visit>
  void for_each_peer(Visit visit) const {
    const uint32_t place = group().place_of(device_);
    for (GroupEntry& entry : group().used_entries()) {
      if (&entry != &entry_ && entry.is_alive_on(place)) visit(entry);
    }
  }

  struct Peers {
    size_t needed = 0;
    size_t in_use = 0;
    size_t cached = 0;
  };
  Peers peers() const;
  size_t peers_claimed() const;
  size_t peers_claimed_or_asking() const;
  bool reap() const;

  // A process's counters lie elsewhere than in the user's file, and a cache hit changes only those.
  // So it copies them there when it is polled. `poll_peers` is false if there was nobody to ask.
  void copy_usage(const Stats& live);
  bool poll_peers() const;

  // The pool's lock guards these four. A claim can also fail because a peer's came at that instant.
  bool try_claim(size_t bytes);
  void publish(size_t claimed, size_t reserved, size_t overhead);
  // Takes all of `whole` that no peer has, until `keep_slack`. Returns this member's part.
  size_t claim_slack(size_t whole);
  void keep_slack(size_t bytes);

  // Whether its entry has been lost, as when the file is cut short. Until `restore`, which is
  // called under the pool's lock, no claim succeeds. `write_counts` fills in the stats, and
  // publishes.
  bool was_erased() const { return entry_.device == 0; }
  void restore(FunctionRef<void()> write_counts);

  // What to give back because the cap has been lowered, if there is anything to give.
  size_t excess() const;
  bool is_over_cap() const;

  // `reclaim` takes the bytes that others have asked for, and returns those that it gave back.
  void answer_requests(FunctionRef<size_t(size_t)> reclaim);

  void note_reported() const { entry_.has_reported = true; }
  bool launcher_summarises() const;

 private:
  Membership(GroupFile& file, GroupDevice& device, GroupEntry& entry,
             const DeviceIdentity& identity, size_t asked_cap);
  size_t decoded(uint64_t (GroupLayout::*which)(const GroupDevice&) const) const;
  void sample_peaks();

  GroupFile& file_;
  GroupDevice& device_;
  GroupEntry& entry_;
  const uint64_t key_;
  const uint64_t life_;
  const size_t device_total_;
  const size_t asked_cap_;
  const bool is_host_;
  const bool is_of_user_ = file_.name().is_of_user();
  std::atomic<size_t> outer_cap_ = unlimited;
  mutable std::atomic<bool> is_damaged_ = false;
  mutable GroupBackup backup_{group(), device_, entry_};
  std::atomic<unsigned> restoring_ = 0;  // odd during `restore`
};

}  // namespace vramshim
