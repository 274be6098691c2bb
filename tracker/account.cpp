#include "tracker/account.h"

#include <algorithm>
#include <tuple>

#include "tracker/board/publisher.h"
#include "tracker/group/membership.h"

namespace vramshim {
namespace {

std::atomic<const Account*> newest_account = nullptr;

}  // namespace

Account::Account(DeviceIdentity identity, size_t cap, Membership* membership, Publisher* publisher)
    : device(std::move(identity)),
      stats(membership != nullptr  ? membership->stats()
            : publisher != nullptr ? publisher->stats()
                                   : private_stats_),
      ledger(cap, membership),
      publisher(publisher),
      group(membership != nullptr ? membership->group_name() : "") {
  if (membership != nullptr) stats.own_cap.set(cap + 1);
  if (publisher != nullptr) publisher->publish(*this);
}

void list_account(Account& account) {
  const Account* newest = newest_account;
  do {
    account.next_listed = newest;
  } while (!newest_account.compare_exchange_weak(newest, &account));
}

std::vector<const Account*> active_accounts() {
  std::vector<const Account*> accounts;
  for (const Account* account = newest_account; account != nullptr;
       account = account->next_listed) {
    if (account->totals().allocations + account->totals().spills + account->stats.refusals > 0 ||
        account->ledger.peak_reserved() > account->ledger.overhead())
      accounts.push_back(account);
  }
  std::ranges::sort(accounts, {}, [](const Account* account) {
    const DeviceIdentity& device = account->device;
    return std::tuple(device.is_host(), device.api, device.index);
  });
  return accounts;
}

}  // namespace vramshim
