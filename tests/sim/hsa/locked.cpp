#include "locked.h"

#include "extensions.h"

#include <vector>

#include "arena.h"
#include "entry.h"
#include "heaps.h"
#include "lock.h"

namespace sim {
namespace {

// An unlock names only the start, so all the ranges that begin there last until the final one.
struct Locks {
  int count = 0;
  std::vector<LockedRange> ranges;  // in order of size
};

struct Locked {
  Arena aliases{memory_size(kHost)};
  std::map<char*, Locks> by_host;
  std::map<char*, LockedRange> by_alias;
};

size_t offset_in_page(const char* address) { return address_of(address) % kPage; }

size_t pages_spanned(const char* start, size_t size) {
  return round_to_pages(offset_in_page(start) + size);
}

LockedRange range_with_alias(char* address) {
  const auto& by_alias = forever<Locked>().by_alias;
  const auto after = by_alias.upper_bound(address);
  if (after == by_alias.begin()) return {};
  const auto& [first_page, range] = *std::prev(after);
  return address < first_page + pages_spanned(range.host, range.size) ? range : LockedRange{};
}

}  // namespace

LockedRange locked_range_at(char* address) {
  const Locked& locked = forever<Locked>();
  if (locked.aliases.contains(address)) return range_with_alias(address);
  const auto after = locked.by_host.upper_bound(address);
  if (after == locked.by_host.begin()) return {};
  const LockedRange& range = std::prev(after)->second.ranges.back();
  return address < range.host + range.size ? range : LockedRange{};
}

char* behind_alias(char* address) {
  if (!forever<Locked>().aliases.contains(address)) return address;
  const LockedRange range = range_with_alias(address);
  return range.host == nullptr ? nullptr : range.host + (address - range.alias);
}

}  // namespace sim

using namespace sim;

hsa_status_t hsa_amd_memory_lock_to_pool(void* pointer, size_t size, hsa_agent_t*, int,
                                         hsa_amd_memory_pool_t, uint32_t, void** out) {
  SIM_ENTER();
  if (pointer == nullptr || size == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  if (size > memory_size(kHost)) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  char* host = static_cast<char*>(pointer);
  const Hold hold(Lock::kMemory);
  auto& locked = forever<Locked>();
  const auto found = locked.by_host.find(host);
  if (found == locked.by_host.end() || found->second.ranges.back().size < size) {
    char* first_page = locked.aliases.take_addresses(pages_spanned(host, size));
    if (first_page == nullptr) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    const LockedRange range{host, first_page + offset_in_page(host), size};
    locked.by_host[host].ranges.push_back(range);
    locked.by_alias[first_page] = range;
  }
  Locks& locks = locked.by_host[host];
  ++locks.count;
  *out = locks.ranges.back().alias;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_unlock(void* pointer) {
  SIM_ENTER();
  const Hold hold(Lock::kMemory);
  auto& locked = forever<Locked>();
  const auto found = locked.by_host.find(static_cast<char*>(pointer));
  if (found == locked.by_host.end()) return HSA_STATUS_ERROR;
  if (--found->second.count > 0) return HSA_STATUS_SUCCESS;
  for (const LockedRange& range : found->second.ranges) {
    char* first_page = range.alias - offset_in_page(range.alias);
    locked.aliases.give_back_addresses(first_page, pages_spanned(range.host, range.size));
    locked.by_alias.erase(first_page);
  }
  locked.by_host.erase(found);
  return HSA_STATUS_SUCCESS;
}
