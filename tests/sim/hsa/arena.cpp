#include "arena.h"

#include <sys/mman.h>

#include "entry.h"

namespace sim {
namespace {

// Each inaccessible gap costs two of the 65,530 mappings that Linux allows a process. Beyond this
// many gaps, freed pages only lose their contents.
constexpr size_t kMostGuardedGaps = 4096;

char* map_blank(char* start, size_t size, int protection) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start ? MAP_FIXED : 0);
  void* mapped = mmap(start, size, protection, flags, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  madvise(mapped, size, MADV_DONTDUMP);
  return static_cast<char*>(mapped);
}

}  // namespace

char* reserve(char* start, size_t size) { return map_blank(start, size, PROT_NONE); }

Arena::Arena(size_t size) : start_(reserve(nullptr, size)), size_(size) {
  if (start_ == nullptr) die("cannot reserve %zu bytes of address space", size);
  add_gap(start_, size);
}

char* Arena::take(size_t size) {
  char* start = take_addresses(size);
  if (start != nullptr && mprotect(start, size, PROT_READ | PROT_WRITE) != 0) {
    die("cannot map %zu bytes", size);
  }
  return start;
}

void Arena::give_back(char* start, size_t size) {
  const int protection = gaps_.size() < kMostGuardedGaps ? PROT_NONE : PROT_READ | PROT_WRITE;
  if (map_blank(start, size, protection) == nullptr) die("cannot unmap %zu bytes", size);
  give_back_addresses(start, size);
}

char* Arena::take_addresses(size_t size) {
  const auto best = gaps_by_size_.lower_bound({size, nullptr});
  if (best == gaps_by_size_.end()) return nullptr;
  const auto [gap, start] = *best;
  remove_gap(start, gap);
  if (gap > size) add_gap(start + size, gap - size);
  return start;
}

void Arena::give_back_addresses(char* start, size_t size) {
  if (const auto after = gaps_.find(start + size); after != gaps_.end()) {
    size += after->second;
    remove_gap(after->first, after->second);
  }
  if (auto before = gaps_.lower_bound(start); before != gaps_.begin()) {
    --before;
    if (before->first + before->second == start) {
      start = before->first;
      size += before->second;
      remove_gap(before->first, before->second);
    }
  }
  add_gap(start, size);
}

void Arena::add_gap(char* start, size_t size) {
  gaps_.emplace(start, size);
  gaps_by_size_.emplace(size, start);
}

void Arena::remove_gap(char* start, size_t size) {
  gaps_.erase(start);
  gaps_by_size_.erase({size, start});
}

}  // namespace sim
