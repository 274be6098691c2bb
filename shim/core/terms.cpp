#include "shim/core/terms.h"

#include <unistd.h>

#include "base/log.h"
#include "shim/core/process.h"
#include "shim/core/reports.h"
#include "tracker/group/membership.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

Membership* join_group(const std::string& group, const DeviceIdentity& device, size_t cap) {
  GroupName name{group, geteuid()};
  if (name.is_shared() && !group.starts_with('/')) name.name = place_of({}).folder + "/" + group;
  try {
    return &Membership::join(name, device, cap);
  } catch (const GroupError& error) {
    if (!device.is_host()) {
      log(LogLevel::warn, "{}; allocations on {} are refused", error.what(), device_label(device));
    }
    return nullptr;
  }
}

}  // namespace

Terms settle_terms(const DeviceIdentity& device) {
  const Knobs& knobs = process::knobs();
  const Cap& limit = device.is_host() ? knobs.host_limit : knobs.limit;
  const size_t asked = limit.bytes(device.index, device.total_bytes);
  if (knobs.group_is_malformed && !device.is_host()) return {0};
  if (knobs.group.empty()) return {asked};
  // Pinned memory is in the group only to be seen, and a typo sets no cap for others.
  if (device.is_host() || limit.malformed)
    return {asked, join_group(knobs.group, device, unlimited)};

  Membership* membership = join_group(knobs.group, device, asked);
  if (membership == nullptr) return {0};
  const size_t settled = membership->settled_cap();
  // A share may be worked out a few bytes apart.
  if (asked == unlimited || std::max(asked, settled) - std::min(asked, settled) < KiB)
    return {unlimited, membership};
  log(LogLevel::warn, "group {} already has a cap of {} on {}, which stands; {}",
      membership->group_name(), format_size(settled), device_label(device),
      asked < settled
          ? fmt::format("this process is also held to its own {}", format_size(asked))
          : fmt::format("the {} that this process asks for is ignored (see vramshim limit)",
                        format_size(asked)));
  return {asked < settled ? asked : unlimited, membership};
}

}  // namespace vramshim
