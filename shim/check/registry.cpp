#include "shim/check/registry.h"

namespace vramshim::check {
namespace {

auto key_of(const BlockInfo& core) {
  return std::tuple<Address, const ThreadCache*, uint64_t>(core.base, core.cache, core.serial);
}

Held overstatement(const GuardedBlock& block) {
  return block.is_freed ? Held{block.padded(), 1} : Held{block.padded() - block.bytes, 0};
}

}  // namespace

void Registry::count(const GuardedBlock& block, int sign) {
  Account& account = block.core.pool().account;
  Costs& costs = costs_[&account];
  if (block.is_freed) {
    costs.quarantined += sign * block.core.size;
    costs.peak_quarantined = std::max(costs.peak_quarantined, costs.quarantined);
    account.stats.withheld.set(costs.quarantined);
  } else {
    costs.guards += sign * block.guard_cost;
    costs.peak_guards = std::max(costs.peak_guards, costs.guards);
  }
}

void Registry::add(const BlockRef& block) {
  const Lock lock(mutex_);
  costs_[&block->core.pool().account];
  blocks_.emplace(key_of(block->core), block);
  count(*block, 1);
}

BlockRef Registry::find(const BlockInfo& core) {
  if (!core) return nullptr;
  const Lock lock(mutex_);
  const auto found = blocks_.find(key_of(core));
  return found != blocks_.end() ? found->second : nullptr;
}

std::vector<BlockRef> Registry::live_blocks(const Device& device) {
  const Lock lock(mutex_);
  std::vector<BlockRef> live;
  for (const auto& [key, block] : blocks_) {
    if (&block->context.device == &device && !block->is_freed) live.push_back(block);
  }
  return live;
}

bool Registry::begin_free(GuardedBlock& block, StackId stack) {
  const Lock lock(mutex_);
  if (block.is_freed || !blocks_.contains(key_of(block.core))) return false;
  count(block, -1);
  block.freed_by = stack;
  block.is_freed = true;
  count(block, 1);
  return true;
}

void Registry::cancel_free(GuardedBlock& block) {
  const Lock lock(mutex_);
  count(block, -1);
  block.is_freed = false;
  count(block, 1);
}

void Registry::drop(const GuardedBlock& block, bool was_abandoned) {
  if (blocks_.erase(key_of(block.core)) == 0) return;
  count(block, -1);
  const Account* account = &block.core.account();
  if (was_abandoned) abandoned_[account][block.core.stack] += overstatement(block);

  // Of those that overlap, only the latest is kept.
  auto first = former_.upper_bound(block.base());
  if (first != former_.begin()) {
    const FormerBlock& before = std::prev(first)->second;
    if (block.base() - before.base < before.bytes) --first;
  }
  former_.erase(first, former_.lower_bound(block.base() + block.bytes));
  former_[block.base()] = {block.base(),
                           block.bytes,
                           block.allocated_by,
                           block.is_freed ? std::optional(block.freed_by.load()) : std::nullopt,
                           account,
                           block.number};
  former_order_.emplace_back(block.base(), block.number);
  if (former_order_.size() <= most_former) return;
  const auto oldest = former_.find(former_order_.front().first);
  if (oldest != former_.end() && oldest->second.number == former_order_.front().second) {
    former_.erase(oldest);
  }
  former_order_.pop_front();
}

void Registry::remove(const GuardedBlock& block) {
  const Lock lock(mutex_);
  drop(block, false);
}

// A block that is being freed is its thread's to remove, or its quarantine's.
void Registry::sweep() {
  std::vector<BlockRef> gone;
  {
    const Lock lock(mutex_);
    for (const auto& [key, block] : blocks_) gone.push_back(block);
  }
  std::erase_if(gone, [](const BlockRef& block) { return block->is_current(); });
  const Lock lock(mutex_);
  for (const BlockRef& block : gone) {
    if (!block->is_freed) drop(*block, true);
  }
}

std::optional<FormerBlock> Registry::former_block_at(Address address) {
  const Lock lock(mutex_);
  const auto after = former_.upper_bound(address);
  if (after == former_.begin()) return std::nullopt;
  const FormerBlock& block = std::prev(after)->second;
  return address - block.base < block.bytes ? std::optional(block) : std::nullopt;
}

Costs Registry::costs(const Account& account) {
  const Lock lock(mutex_);
  const auto found = costs_.find(&account);
  return found != costs_.end() ? found->second : Costs{};
}

std::map<StackId, Held> Registry::overstated(const Account& account) {
  const Lock lock(mutex_);
  std::map<StackId, Held> sums = abandoned_[&account];
  for (const auto& [key, block] : blocks_) {
    if (&block->core.account() == &account) sums[block->core.stack] += overstatement(*block);
  }
  return sums;
}

}  // namespace vramshim::check
