// Free blocks by capacity. Among equals the last one freed comes first, and a block leaves by
// unlinking its own hook.
//
// Each capacity has a bin, and the bins are grouped in size classes, 32 to each doubling. A bitmap
// says which classes may have a block, so the best fit takes a scan of that and a walk of one
// class. Most classes have one bin. A small class spans few sizes and few blocks of a large one fit
// in a device, so the longest walk is some thousand bins, if the device is full of nearly equal
// sizes.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <deque>

#include "pool/block.h"

namespace vramshim {

struct Bin {
  size_t size = 0;
  BlockList<&Block::in_bin> blocks;
  // Those whose fence is one event over the whole context.
  BlockList<&Block::in_bin> pending;
  Bin* next = nullptr;      // in its class, by size
  uint32_t users = 0;       // the blocks that point to it, live ones too
  uint32_t bit = 0;         // its class's, in `word`
  uint32_t* word = &users;  // of the bitmap. A bin in no class has no bit to set

  bool is_empty() const { return has_none(blocks) && has_none(pending); }
  [[gnu::always_inline]] void add(Block& block) {
    blocks.push_front(block);
    *word |= bit;
  }
  [[gnu::always_inline]] void add_pending(Block& block) {
    pending.push_front(block);
    *word |= bit;
  }
};

class Bins {
 public:
  Bins() { recent_.fill(&no_bin_); }
  Bins(const Bins&) = delete;

  // It lasts for as long as it has users or blocks.
  Bin& open(size_t size);

  // For a block that has no bin of its own here. If host memory is out, it will not be found.
  [[gnu::always_inline]] void insert(Block& block, size_t capacity) {
    Bin* bin = recent(capacity);
    if (bin->size != capacity) [[unlikely]] {
      bin = &open_if_possible(capacity);
    }
    bin->add(block);
  }

  // The bin that was last opened or found for this size, unless another has taken its place.
  [[gnu::always_inline]] Bin*& recent(size_t size) {
    return recent_[static_cast<uint32_t>(size >> 9) * 0x61c88647U >> (32 - recent_bits)];
  }

  // The smallest of this size or more that `will_do`. Only one that is not empty is asked.
  [[gnu::always_inline]] Bin* smallest_from(size_t size, const auto& will_do) {
    const unsigned first = class_of(size);
    uint32_t from_first = UINT32_MAX << first % 32;
    for (unsigned word = first / 32; word < words_used_; ++word, from_first = UINT32_MAX) {
      for (uint32_t bits = marks_[word] & from_first; bits != 0; bits &= bits - 1) {
        bool has_any = false;
        for (Bin* bin = classes_[word * 32 + std::countr_zero(bits)]; bin != nullptr;
             bin = bin->next) {
          if (bin->is_empty()) continue;
          if (bin->size >= size && will_do(*bin)) return bin;
          has_any = true;
        }
        if (!has_any) marks_[word] ^= bits & -bits;
      }
    }
    return nullptr;
  }

  // These two pass over pending blocks. The smallest with at least this capacity, unless it is
  // charged more than `most`; and the largest whose capacity is in the range.
  Block* best_fit(size_t least, size_t most);
  Block* largest_in(size_t least, size_t end);

 private:
  static constexpr int recent_bits = 10;
  static constexpr unsigned class_count = 1024;

  // A float's exponent and first five bits are just such a scale. It ends at 2 TiB.
  [[gnu::always_inline]] static unsigned class_of(size_t size) {
    const auto steps = static_cast<float>(static_cast<int64_t>(size >> 9) + 1);
    return std::min((std::bit_cast<uint32_t>(steps) >> 18) - (127 << 5), class_count - 1);
  }
  Bin& open_if_possible(size_t size);

  Bin no_bin_;
  Bin unsorted_;                                    // for want of host memory. It is never searched
  std::array<uint32_t, class_count / 32> marks_{};  // a bit is cleared only by a search
  unsigned words_used_ = 0;
  std::array<Bin*, size_t{1} << recent_bits> recent_;
  std::array<Bin*, class_count> classes_{};
  std::deque<Bin> storage_;
  Bin* spare_ = nullptr;
};

}  // namespace vramshim
