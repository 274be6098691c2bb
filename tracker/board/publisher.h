// This process's entry on its user's board, for one device. Never destroyed.
//
// Outside a group the account's counters lie in the entry itself, so a call costs nothing more.
// In a group they lie in the group's file, and are copied here from time to time.
#pragma once

#include "base/function_ref.h"
#include "tracker/account.h"
#include "tracker/board/layout.h"

namespace vramshim {

class Publisher {
 public:
  // Null, with no message, if the process cannot publish.
  static Publisher* start(const DeviceIdentity& device, std::string_view group);

  Stats& stats() const { return entry_.stats; }

  // Brings the entry up to date. They take no lock, and make no system call unless there has been a
  // miss.
  void publish(const Account& account);
  void publish_unseen(const Ledger& ledger) const {
    entry_.vendor_reserved.set(ledger.vendor_reserved());
    entry_.overhead.set(ledger.overhead());
  }

  // These two are for the helper thread. The first is true if nothing has been allocated since the
  // last visit.
  bool note_visit(const Stats& stats);
  void answer_trim(FunctionRef<void()> trim) const;

 private:
  explicit Publisher(BoardEntry& entry) : entry_(entry) {}

  BoardEntry& entry_;
  Counter driver_allocations_;  // when it last published
  std::optional<uint64_t> allocations_at_visit_;
};

}  // namespace vramshim
