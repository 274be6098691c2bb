#include "pool/bins.h"

#include "base/reentrancy_guard.h"

namespace vramshim {

Block* Bins::best_fit(size_t least, size_t most) {
  Bin* bin = smallest_from(least, [](const Bin& found) { return !found.blocks.empty(); });
  return bin != nullptr && bin->blocks.front().size <= most ? &bin->blocks.front() : nullptr;
}

Block* Bins::largest_in(size_t least, size_t end) {
  Block* largest = nullptr;
  for (unsigned index = class_of(least); index <= class_of(end); ++index) {
    for (Bin* bin = classes_[index]; bin != nullptr && bin->size < end; bin = bin->next) {
      if (bin->size >= least && !bin->blocks.empty()) largest = &bin->blocks.front();
    }
  }
  return largest;
}

// On its way it sweeps up the unused bins of that class.
Bin& Bins::open(size_t size) {
  Bin*& known = recent(size);
  if (known->size == size) return *known;
  const unsigned index = class_of(size);
  Bin** place = &classes_[index];
  for (Bin** link = place; *link != nullptr;) {
    Bin& bin = **link;
    if (bin.size == size) return *(known = &bin);
    if (bin.users == 0 && bin.is_empty()) {
      bin.size = 0;
      *link = std::exchange(bin.next, std::exchange(spare_, &bin));
    } else {
      link = &bin.next;
      if (bin.size < size) place = link;
    }
  }
  Bin& bin = spare_ != nullptr ? *std::exchange(spare_, spare_->next) : storage_.emplace_back();
  bin.size = size;
  bin.word = &marks_[index / 32];
  words_used_ = std::max(words_used_, index / 32 + 1);
  bin.bit = 1U << index % 32;
  bin.next = std::exchange(*place, &bin);
  return *(known = &bin);
}

Bin& Bins::open_if_possible(size_t size) try {
  const ReentrancyGuard inside;  // the fast path comes here without one
  return open(size);
} catch (const std::bad_alloc&) {
  return unsorted_;
}

}  // namespace vramshim
