// How much memory each call stack holds.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <utility>
#include <vector>

#include "tracker/allocation.h"
#include "tracker/counter.h"

namespace vramshim {

struct Holder {
  StackId stack = no_stack;
  int64_t bytes = 0;
  int64_t allocations = 0;

  auto order() const { return std::pair(-bytes, stack); }
};

// One thread cache's, written under its lock. Where host memory is out, an allocation goes
// uncounted.
class Holdings {
 public:
  ~Holdings() {
    for (const Page* page : pages_) delete page;
  }

  // With thousands of stacks, a stack's figures are seldom in the processor's cache.
  void prefetch(StackId stack) const {
    if (const Page* page = page_of(stack))
      __builtin_prefetch(&page->live[stack % stacks_per_page], 1);
  }

  void add(StackId stack, size_t bytes) {
    Page* page = page_of(stack);
    if (page == nullptr) [[unlikely]] {
      page = add_page(stack);
    }
    if (page != nullptr) page->live[stack % stacks_per_page].add(bytes, 1);
  }

  void remove(StackId stack, size_t bytes, Ending ending) {
    Page* page = page_of(stack);
    if (page == nullptr) return;
    page->live[stack % stacks_per_page].add(-bytes, -1);
    if (ending == Ending::abandoned) page->abandoned[stack % stacks_per_page].add(bytes, 1);
  }

  // The largest first. Takes no lock, so the figures may be a few allocations apart.
  static std::vector<Holder> sum(std::span<const Holdings> caches, bool with_abandoned);

 private:
  static constexpr StackId stacks_per_page = 2048;

  struct Balance {
    Counter bytes;
    Counter allocations;

    void add(uint64_t size, int count) {
      bytes += size;
      allocations += count;
    }
  };
  // Apart, so that a hit touches little memory.
  struct Page {
    std::array<Balance, stacks_per_page> live;
    std::array<Balance, stacks_per_page> abandoned;
  };

  Page* page_of(StackId stack) const {
    return pages_[stack / stacks_per_page].load(std::memory_order_relaxed);
  }
  Page* add_page(StackId stack);

  std::array<std::atomic<Page*>, last_stack / stacks_per_page + 1> pages_{};
};

}  // namespace vramshim
