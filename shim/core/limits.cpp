#include "shim/core/limits.h"

#include <unistd.h>

#include "base/descriptor.h"
#include "base/errno_guard.h"
#include "base/job.h"
#include "base/log.h"
#include "base/policy/in_force.h"
#include "shim/core/process.h"
#include "shim/core/reports.h"
#include "shim/core/user_cap.h"
#include "tracker/group/control.h"
#include "tracker/group/membership.h"
#include "tracker/group/view.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

// Whether the group's name means another file here than it did to `vramshim run`.
bool is_away_from_job(const Knobs& knobs) {
  return is_home_of(knobs.group_home, knobs.group) && knobs.group_home != home_of(knobs.group);
}

GroupName name_of(const Knobs& knobs) {
  const std::string& group = knobs.group;
  GroupName name{group, geteuid()};
  if (name.is_shared() && !group.starts_with('/')) name.name = place_of({}).folder + "/" + group;
  if (is_away_from_job(knobs)) {
    const Descriptor file(borrow_group_file(group));
    name.is_borrowed = file >= 0 || errno == EMFILE || errno == ENFILE;
  }
  return name;
}

// Pinned memory is in the group only to be seen, and a typo sets no cap for others.
Membership* join_to_be_seen(const Knobs& knobs, const DeviceIdentity& device) {
  try {
    return &Membership::join(name_of(knobs), device, unlimited);
  } catch (const GroupError&) {
    return nullptr;
  }
}

// A share may be worked out a few bytes apart.
bool is_clearly_less(size_t cap, size_t other) { return minus_or_zero(other, cap) >= KiB; }

size_t own_cap_beside(size_t settled, size_t asked) {
  return is_clearly_less(asked, settled) ? asked : unlimited;
}

Limits terms_in_group(const Knobs& knobs, const DeviceIdentity& device, size_t asked) {
  const GroupName name = name_of(knobs);
  Membership* membership = &Membership::join(name, device, asked);
  if (is_away_from_job(knobs) && !name.is_borrowed) {
    log(LogLevel::warn,
        "this process does not share its job's cap on {}, but has a second one: it is another "
        "user or has its own {}, and no vramshim run answers for group {}",
        device_label(device), name.is_shared() ? "folder for the group's file" : "/dev/shm",
        name.name);
  }
  const size_t settled = membership->settled_cap();
  const size_t own_cap = own_cap_beside(settled, asked);
  if (own_cap != unlimited || (asked != unlimited && is_clearly_less(settled, asked))) {
    const size_t cap = membership->cap();
    log(LogLevel::warn, "group {} already has {} on {}, which stands; {}", membership->group_name(),
        cap == unlimited ? "no cap" : "a cap of " + format_size(cap), device_label(device),
        own_cap != unlimited
            ? fmt::format("this process is also held to its own {}", format_size(asked))
            : fmt::format("the {} that this process asks for is ignored (see vramshim limit)",
                          format_size(asked)));
  }
  return {own_cap, membership};
}

Budget job_prospect(const Knobs& knobs, const DeviceIdentity& device, size_t asked_cap) {
  if (knobs.device_cap_is_mistyped()) return {0};
  if (knobs.group.empty()) return {asked_cap};
  const ErrnoGuard errno_guard;
  try {
    const GroupFile file(name_of(knobs), GroupFile::Access::read);
    const GroupCaps caps = group_caps(file, device).value_or(GroupCaps{asked_cap, asked_cap});
    Budget budget{std::min(caps.present, own_cap_beside(caps.settled, asked_cap))};
    for (const DeviceView& view : view_group(file)) {
      if (view.sum->device.uuid != device.uuid) continue;
      budget.in_use = minus_or_zero(view.in_use(), caps.present - budget.cap);
      budget.cached = view.cached;
    }
    return budget;
  } catch (const NoSuchGroup&) {
    return {asked_cap};
  } catch (const GroupUnavailable&) {
    return {asked_cap};
  } catch (const GroupDelayed&) {
    return {asked_cap};
  } catch (const GroupError& error) {
    static constinit std::atomic<bool> explained = false;
    if (!explained.exchange(true))
      log(LogLevel::warn, "{}; the device shows no memory", error.what());
    return {0};
  }
}

Limits find_limits(const Knobs& knobs, const DeviceIdentity& device) {
  const Cap& limit = device.is_host() ? knobs.host_limit : knobs.limit;
  const size_t asked = cap_asked_for(limit, device);
  if (knobs.group_is_malformed && !device.is_host()) return {0};
  if (knobs.group.empty()) return {asked};
  if (device.is_host() || limit.malformed) return {asked, join_to_be_seen(knobs, device)};
  try {
    return terms_in_group(knobs, device, asked);
  } catch (const GroupDelayed& error) {
    static constinit std::atomic<bool> explained = false;
    if (!explained.exchange(true)) {
      log(LogLevel::warn, "{}; GPU memory is refused until that has passed", error.what());
    }
    throw std::bad_alloc();
  } catch (const GroupUnavailable& error) {
    const size_t cap = job_prospect(knobs, device, asked).cap;
    log(LogLevel::warn, "{}; so on {} this process is outside the group, with {}", error.what(),
        device_label(device),
        cap == unlimited ? "no cap" : fmt::format("a cap of {} for itself", format_size(cap)));
    return {cap};
  } catch (const GroupError& error) {
    log(LogLevel::warn, "{}; allocations on {} are refused", error.what(), device_label(device));
    return {0};
  }
}

// In a group, those who find a member there already need not say it again.
void warn_unless_cap_binds(const Cap& limit, const DeviceIdentity& device, const Limits& limits) {
  size_t cap = limits.own_cap;
  bool is_first = true;
  if (limits.membership != nullptr) {
    cap = std::min(cap, limits.membership->cap());
    limits.membership->for_each_peer(
        [&](const GroupEntry& peer) { is_first &= peer.claimed == 0; });
  }
  if (cap == unlimited && limit.listed_index(device.api, device.uuid, device.index) < 0) {
    log(LogLevel::warn, "{} has no cap: vramshim run could not see it, so its list leaves it out",
        device_label(device));
  } else if (cap != unlimited && cap > device.total_bytes && is_first) {
    log(LogLevel::warn, "the cap of {} is more than the {} of {}, so it does not limit its use",
        format_size(cap), format_size(device.total_bytes), device_label(device));
  }
}

}  // namespace

size_t cap_asked_for(const Cap& limit, const DeviceIdentity& device) {
  return limit.bytes(limit.listed_index(device.api, device.uuid, device.index), device.total_bytes);
}

Limits settle_limits(const DeviceIdentity& device) {
  const ErrnoGuard errno_guard;
  const Limits limits = find_limits(process::knobs(), device);
  if (!device.is_host()) warn_unless_cap_binds(process::knobs().limit, device, limits);
  return limits;
}

// Of two caps the lower is shown, and as free what both leave.
Budget prospect(const Knobs& knobs, const DeviceIdentity& device, size_t asked_cap) {
  const Budget job = job_prospect(knobs, device, asked_cap);
  const Budget user = user_prospect(device);
  if (user.cap == unlimited) return job;
  const auto room = [](const Budget& budget) { return minus_or_zero(budget.cap, budget.in_use); };
  const size_t cap = std::min(job.cap, user.cap);
  return {cap, cap - std::min(room(job), room(user)), std::max(job.cached, user.cached)};
}

void explain_cap_of_nothing() {
  if (process::knobs().device_cap_is_mistyped() || !policy_in_force().mistakes.empty()) {
    process::announce();
  }
}

bool ask_group_to_trim() {
  if (process::knobs().group.empty()) return false;
  try {
    GroupFile file(name_of(process::knobs()), GroupFile::Access::write);
    trim_group(file, 800 * millisecond);
    return true;
  } catch (const GroupError&) {
    return false;
  }
}

}  // namespace vramshim
