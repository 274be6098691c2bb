// A group as an onlooker sees it, and the changes that one may make.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tracker/account.h"
#include "tracker/group/file.h"

namespace vramshim {

// One process on one device.
struct MemberView {
  int pid = 0;  // in its own namespace
  uid_t user = 0;
  std::optional<int> rank;
  std::string command;  // cut short
  size_t reserved = 0;
  size_t overhead = 0;
  size_t peak_reserved = 0;
  uint64_t refusals = 0;
  uint64_t cache_hits = 0;
  Totals totals;

  size_t in_use() const { return minus_or_zero(reserved, totals.cached); }
};

struct DeviceView {
  // Its `device` has the index that the first member saw. Counters include departed members'; so
  // does `totals().live`, which is then what they never freed.
  std::unique_ptr<Account> sum;
  std::vector<MemberView> members;  // those alive
  size_t cap = unlimited;
  size_t reserved = 0;  // by those alive
  size_t cached = 0;
  uint64_t unreported = 0;  // departed members that did not live to report

  size_t in_use() const { return minus_or_zero(reserved, cached); }
};

// Pinned host memory is among them, and has no shared cap. Works on a file opened to read.
std::vector<DeviceView> view_group(const GroupFile& file);

// The cap on the device with this UUID, if the group has settled one; it may be `unlimited`.
std::optional<size_t> group_cap(const GroupFile& file, const DeviceIdentity& device);

// Whether it has a live member or launcher.
bool is_in_use(const GroupFile& file);

// Removes its file, unless it has a member. Whether a launcher holds it is for the caller to ask.
void retire_group(GroupFile& file);

// For every device, or the one with this UUID; no amount lifts the cap. It lasts while the group is
// in use. False if the group has no such device.
bool change_cap(GroupFile& file, std::optional<Amount> cap, const std::string& uuid = {});

// Asks every member to empty its caches, and returns the PIDs that did not answer in time.
std::vector<int> trim_group(GroupFile& file, Nanoseconds patience);

// Until this process ends, the group is in use with `cap` (if any) on every device. With
// `will_summarise`, members leave their summaries on stderr to this process.
void hold_as_launcher(GroupFile& file, std::optional<Amount> cap, bool will_summarise);

}  // namespace vramshim
