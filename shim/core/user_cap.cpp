#include "shim/core/user_cap.h"

#include <unistd.h>

#include "base/host_memory.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/policy/in_force.h"
#include "base/run.h"
#include "shim/core/background.h"
#include "shim/core/helper.h"
#include "shim/core/process.h"
#include "tracker/group/membership.h"
#include "tracker/group/view.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

// Held while the pools' caps are changed. A pool's lock is taken under it, and no driver is called.
constinit Mutex changing_user_caps;
// Null while some pool is refused for a cause that may pass.
constinit std::atomic<const UserPolicy*> policy_on_pools = nullptr;
constinit std::atomic<bool> has_joined_user = false;
constinit std::atomic<bool> has_missed = false;

UserCap host_cap_of(const UserPolicy& policy) {
  UserCap cap;
  for (const auto& [amount, place] : policy.host_caps) {
    const size_t bytes = amount.of(usable_host_memory());
    if (bytes < cap.bytes) cap = {bytes, fmt::format("this process ({})", place)};
  }
  return cap;
}

void warn_once(const GroupError& error, std::string_view result) {
  static constinit std::atomic<bool> has_warned = false;
  if (!has_warned.exchange(true)) log(LogLevel::warn, "{}; {}", error.what(), result);
}

// A process that has been counted stays so, in case the cap comes back.
UserCap user_cap_for(const UserPolicy& policy, const Account& account, bool& is_settled) {
  const DeviceIdentity& device = account.device;
  if (!policy.mistakes.empty()) return {0, "this process until the policy is corrected"};
  if (device.is_host()) return host_cap_of(policy);
  Membership* joined = account.ledger.user_membership();
  const PolicyCap* lowest = policy.lowest_cap(device.total_bytes);
  if (lowest == nullptr && joined == nullptr) return {};
  const size_t bytes = policy.cap(device.total_bytes);
  const std::string place = lowest != nullptr ? lowest->place : "";
  try {
    if (joined == nullptr || joined->file_is_removed()) {
      joined = &Membership::join(GroupName::of_user(geteuid()), device, unlimited);
      joined->copy_usage(account.stats);
      has_joined_user = true;
    }
    return {bytes, fmt::format("this user ({})", place), joined};
  } catch (const GroupUnavailable& error) {
    warn_once(error, "so the policy's cap holds for this process alone");
    return {bytes, fmt::format("this process ({})", place)};
  } catch (const GroupError& error) {
    if (lowest == nullptr) return {};
    warn_once(error, "GPU memory is refused meanwhile");
    is_settled = false;
    return {0, "this process until it can join the user's others"};
  }
}

void warn_if_job_asks_for_more(const Account& account, const UserCap& cap) {
  const Ledger& ledger = account.ledger;
  const size_t asked =
      std::min(ledger.own_cap(), ledger.membership() ? ledger.membership()->cap() : unlimited);
  if (asked == unlimited || minus_or_zero(asked, cap.bytes) < KiB || cap.bytes == 0) return;
  if (launcher_rank().value_or(0) != 0) return;
  log(LogLevel::warn, "the policy allows {} on {} for {}, and a job's cap of {} cannot raise that",
      format_size(cap.bytes), device_label(account.device), cap.scope, format_size(asked));
}

bool any_user_file_is_removed() {
  bool found = false;
  for_each_listed_pool([&](Pool& pool, Context*) {
    const Membership* user = pool.account.ledger.user_membership();
    found |= user != nullptr && user->file_is_removed();
  });
  return found;
}

// Returns how long it may sleep. It wakes once a second, for a job that has stopped missing.
Nanoseconds answer_user() {
  const Nanoseconds rest = answer_peers(&Ledger::user_membership).value_or(second);
  follow_policy(Follower::background);
  // systemd empties /dev/shm of a user's files at logout, and their jobs may go on.
  if (policy_on_pools != &policy_in_force() || any_user_file_is_removed()) put_user_cap_on_pools();
  return rest;
}

void run_user_helper() {
  while (!program_has_ended()) {
    Doorbell& doorbell = Membership::user_doorbell();
    const uint32_t rings = doorbell.rings();
    Nanoseconds rest = 10 * millisecond;  // if it is paused for a fork
    try {
      if (const BackgroundWork work; work) rest = answer_user();
    } catch (const std::bad_alloc&) {
      rest = second;
    }
    if (&doorbell == &Membership::user_doorbell()) doorbell.wait(rings, rest);
  }
}

}  // namespace

void put_user_cap_on_pools() noexcept {
  const ErrnoGuard errno_guard;
  const Lock lock(changing_user_caps);
  const UserPolicy& policy = policy_in_force();
  bool is_settled = true;
  for_each_listed_pool([&](Pool& pool, Context*) {
    if (pool.policy.holds_spills) return;
    const UserCap* before = pool.account.ledger.user_cap();
    if (before == nullptr && !policy.has_cap() && policy.host_caps.empty()) return;
    try {
      const UserCap cap = user_cap_for(policy, pool.account, is_settled);
      if (before != nullptr ? cap == *before : cap.bytes == unlimited) return;
      pool.set_user_cap(*new UserCap(cap));
      if (cap.membership != nullptr) Membership::user_doorbell().ring();  // it may be over
      if (before == nullptr) warn_if_job_asks_for_more(pool.account, cap);
    } catch (const std::bad_alloc&) {
      static const UserCap for_now{0, "the moment"};  // short enough to need no memory
      is_settled = false;
      if (before == nullptr) pool.set_user_cap(for_now);
    }
  });
  policy_on_pools = is_settled ? &policy : nullptr;
}

void follow_user_cap() {
  follow_policy(Follower::program);
  if (policy_on_pools != &policy_in_force()) put_user_cap_on_pools();
  static constinit std::atomic<bool> has_helper = false;
  if (has_missed && has_joined_user && !has_helper && !has_helper.exchange(true)) {
    start_background_thread(run_user_helper);
  }
}

void follow_user_cap_at_miss() {
  if (!has_missed) has_missed = true;
  follow_user_cap();
}

Budget user_prospect(const DeviceIdentity& device) {
  const UserPolicy& policy = policy_in_force();
  Budget budget{policy.cap(device.total_bytes)};
  if (budget.cap == unlimited || device.uuid.empty()) return budget;
  const ErrnoGuard errno_guard;
  try {
    const GroupFile file(GroupName::of_user(geteuid()), GroupFile::Access::read);
    for (const DeviceView& view : view_group(file)) {
      if (view.sum->device.uuid == device.uuid) budget = {budget.cap, view.in_use(), view.cached};
    }
  } catch (const GroupError&) {  // NOLINT(bugprone-empty-catch): nobody can be counted there
  }
  return budget;
}

}  // namespace vramshim
