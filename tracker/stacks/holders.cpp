#include "tracker/stacks/holders.h"

#include <algorithm>
#include <array>
#include <map>

#include "tracker/stacks/digest_table.h"

namespace vramshim {
namespace {

// Negative where a thread frees what another allocated.
struct Balance {
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> allocations = 0;

  void add(size_t size, int sign) {
    bytes.fetch_add(sign * static_cast<int64_t>(size), std::memory_order_relaxed);
    allocations.fetch_add(sign, std::memory_order_relaxed);
  }
};

struct Holding {
  Balance live;
  Balance abandoned;
};

// Of consecutive stacks, so that finding one touches little memory that is not in the cache.
struct HoldingPage {
  static constexpr StackId stacks = 32;

  const Account* account;
  StackId first;
  std::array<Holding, stacks> holdings{};
};

// One table for each thread slot, so that threads with the same stack share no counter.
using Holdings = std::array<DigestTable<HoldingPage, 1024>, thread_slots>;

constinit std::atomic<Holdings*> all_holdings = nullptr;

Holding* holding_of(const Account& account, StackId stack) {
  Holdings* holdings = all_holdings.load(std::memory_order_acquire);
  if (holdings == nullptr) return nullptr;
  const StackId first = stack - stack % HoldingPage::stacks;
  HoldingPage& page = (*holdings)[thread_slot()].find_or_add(
      Digest().add_address(&account).add(first), [&] { return HoldingPage{&account, first}; });
  return &page.holdings[stack - first];
}

}  // namespace

void start_holders() { all_holdings = new Holdings; }

void note_held(const Account& account, StackId stack, size_t bytes) {
  if (Holding* holding = holding_of(account, stack)) holding->live.add(bytes, 1);
}

void note_released(const Account& account, StackId stack, size_t bytes, Ending ending) {
  Holding* holding = holding_of(account, stack);
  if (holding == nullptr) return;
  holding->live.add(bytes, -1);
  if (ending == Ending::abandoned) holding->abandoned.add(bytes, 1);
}

std::vector<Holder> holders_of(const Account& account, bool with_abandoned) {
  const Holdings* holdings = all_holdings;
  if (holdings == nullptr) return {};
  std::map<StackId, Holder> sums;
  const auto add = [&](StackId stack, const Balance& balance) {
    if (balance.allocations == 0 && balance.bytes == 0) return;
    Holder& sum = sums.try_emplace(stack, Holder{stack}).first->second;
    sum.bytes += balance.bytes;
    sum.allocations += balance.allocations;
  };
  for (const auto& table : *holdings) {
    table.for_each([&](const HoldingPage& page) {
      if (page.account != &account) return;
      StackId stack = page.first;
      for (const Holding& holding : page.holdings) {
        add(stack, holding.live);
        if (with_abandoned) add(stack, holding.abandoned);
        ++stack;
      }
    });
  }
  std::vector<Holder> holders;
  for (const auto& [stack, sum] : sums) {
    if (sum.allocations > 0 && sum.bytes >= 0) holders.push_back(sum);
  }
  std::ranges::sort(holders, {}, &Holder::order);
  return holders;
}

}  // namespace vramshim
