// A group as an onlooker sees it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/run.h"
#include "tracker/account.h"
#include "tracker/group/file.h"

namespace vramshim {

// One process on one device.
struct MemberView {
  int pid = 0;  // in its own namespace
  uint32_t pid_namespace = 0;
  uid_t user = 0;
  std::optional<int> rank;
  std::string command;  // cut short
  size_t reserved = 0;
  size_t overhead = 0;
  size_t peak_reserved = 0;
  uint64_t refusals = 0;
  uint64_t cache_hits = 0;
  Totals totals;
  size_t suballocator_idle = 0;  // a part of what is in use

  size_t in_use() const { return minus_or_zero(reserved, totals.cached); }
};

// What a member's own report would have said.
struct Unreported {
  ProcessIdentity process;
  std::unique_ptr<Account> account;
};

struct DeviceView {
  // Its `device` has the index that the first member saw. Counters include departed members'; so
  // does `totals().live`, which is then what they never freed.
  std::unique_ptr<Account> sum;
  std::vector<MemberView> members;  // those alive
  size_t cap = unlimited;
  size_t reserved = 0;  // by those alive
  size_t cached = 0;
  size_t suballocator_idle = 0;
  // Departed members that did not live to report. Once a peer has cleared one's entry, its figures
  // are only in the sum.
  std::vector<Unreported> unreported;
  uint64_t unreported_in_sum = 0;

  size_t in_use() const { return minus_or_zero(reserved, cached); }
};

// Pinned host memory is among them, and has no shared cap. Works on a file opened to read.
std::vector<DeviceView> view_group(const GroupFile& file);

struct GroupCaps {
  size_t settled = unlimited;  // before any `vramshim limit`
  size_t present = unlimited;
};

// Nothing if the group has no cap yet for the device with this UUID.
std::optional<GroupCaps> group_caps(const GroupFile& file, const DeviceIdentity& device);

}  // namespace vramshim
