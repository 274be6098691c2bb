#include "tracker/account.h"

#include <algorithm>
#include <tuple>

namespace vramshim {
namespace {

std::atomic<const Account*> newest_account = nullptr;

}  // namespace

Totals Account::totals() const {
  Totals sum;
  for (size_t i = 0; const Usage* part = usage[i]; ++i) {
    sum.live += part->live;
    sum.used += part->used;
    sum.idle += part->idle;
    sum.cached += part->idle + part->held_back;
    sum.allocations += part->allocations;
    sum.frees += part->frees;
  }
  return sum;
}

std::array<KindTotals, kind_names.size()> Account::totals_by_kind() const {
  const Totals all = totals();
  std::array<KindTotals, kind_names.size()> sums{{{all.live, all.allocations}}};
  KindTotals& remainder = sums.front();
  for (size_t kind = 1; kind < sums.size(); ++kind) {
    for (size_t i = 0; const Usage* part = usage[i]; ++i) {
      sums[kind].live += part->kinds[kind].live;
      sums[kind].allocations += part->kinds[kind].allocations;
    }
    remainder.live = minus_or_zero(remainder.live, sums[kind].live);
    remainder.allocations = minus_or_zero(remainder.allocations, sums[kind].allocations);
  }
  return sums;
}

uint64_t Account::cache_hits() const {
  uint64_t hits = totals().allocations;
  for (const Figure& count : misses) hits = minus_or_zero(hits, count);
  return hits;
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
    if (account->totals().allocations + account->refusals + account->ledger.peak_reserved() > 0)
      accounts.push_back(account);
  }
  std::ranges::sort(accounts, {}, [](const Account* account) {
    const DeviceIdentity& device = account->device;
    return std::tuple(device.is_host(), device.api, device.index);
  });
  return accounts;
}

}  // namespace vramshim
