// Pages from one reserved range of addresses. They cost real memory only once written.
#pragma once

#include <cstddef>
#include <map>
#include <set>

namespace sim {

class Arena {
 public:
  explicit Arena(size_t size);

  // Sizes are multiples of the page size. New pages are zero. Null when no gap is large enough.
  char* take(size_t size);
  void give_back(char* start, size_t size);

  // The same, but the pages stay inaccessible.
  char* take_addresses(size_t size);
  void give_back_addresses(char* start, size_t size);

  bool contains(const char* address) const { return address >= start_ && address < start_ + size_; }

 private:
  void add_gap(char* start, size_t size);
  void remove_gap(char* start, size_t size);

  char* start_;
  size_t size_;
  std::map<char*, size_t> gaps_;
  std::set<std::pair<size_t, char*>> gaps_by_size_;
};

// Makes a range inaccessible and drops its contents. A null `start` reserves a new range.
char* reserve(char* start, size_t size);

}  // namespace sim
