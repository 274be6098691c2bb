// Free blocks by capacity: an exact size in constant time, the best fit in logarithmic time. Among
// equals the last one freed comes first. A block leaves by unlinking its own hook.
#pragma once

#include <tsl/robin_map.h>

#include <array>
#include <boost/intrusive/set.hpp>
#include <deque>
#include <vector>

#include "pool/block.h"

namespace vramshim {

// For aligned keys, in a table that uses the low bits of the hash.
struct SpreadBits {
  size_t operator()(size_t key) const { return key * 0x9e3779b97f4a7c15 >> 36; }
};

struct Bin : boost::intrusive::set_base_hook<> {
  size_t size = 0;
  BlockList<&Block::in_bin> blocks;
  uint32_t users = 0;       // the blocks that point to it, live ones too
  bool is_unlisted = true;  // a search for the best fit would not find it
};

class Bins {
 public:
  Bins() { recent_.fill(&no_bin_); }
  Bins(const Bins&) = delete;

  // It lasts for as long as it has users or blocks.
  Bin& open(size_t size);
  void list(Bin& bin);

  // For a block that has no bin of its own here. If host memory is out, it will not be found.
  [[gnu::always_inline]] void insert(Block& block, size_t capacity) {
    Bin* bin = recent(capacity);
    if (bin->size != capacity || bin->is_unlisted) [[unlikely]] {
      bin = &open_and_list(capacity);
    }
    bin->blocks.push_front(block);
  }

  // An empty one, if there is none.
  [[gnu::always_inline]] Bin& of_size(size_t size) {
    Bin* bin = recent(size);
    if (bin->size != size) [[unlikely]] {
      bin = &look_up(size);
    }
    return *bin;
  }

  // The smallest with at least this capacity, unless it is charged more than `most`.
  [[gnu::always_inline]] Block* between(size_t least, size_t most) {
    Block* block = ordered_.empty() ? nullptr : smallest_from(least);
    return block != nullptr && block->size <= most ? block : nullptr;
  }
  Block* smallest_from(size_t size);
  Block* largest_below(size_t size);

 private:
  struct SizeOf {
    using type = size_t;
    size_t operator()(const Bin& bin) const { return bin.size; }
  };
  using Ordered = boost::intrusive::set<Bin, boost::intrusive::key_of_value<SizeOf>>;

  Bin*& recent(size_t size) {
    return recent_[static_cast<uint32_t>(size >> 9) * 0x61c88647U >> (32 - recent_bits)];
  }
  Bin& look_up(size_t size);  // or no_bin_
  Bin& open_and_list(size_t size);
  Ordered::iterator unlist(const Ordered::iterator& bin);
  void sweep_unused_bins();

  static constexpr size_t bins_always_kept = 4096;
  static constexpr int recent_bits = 10;

  Bin no_bin_;
  Bin unsorted_;  // for want of host memory. It is never searched
  std::array<Bin*, size_t{1} << recent_bits> recent_;  // a cache of by_size_
  std::deque<Bin> storage_;
  std::vector<Bin*> spare_;
  tsl::robin_map<size_t, Bin*, SpreadBits> by_size_;
  // An empty bin stays here until a search trips over it: it is likely to be refilled first.
  Ordered ordered_;
  size_t sweep_at_ = bins_always_kept;
};

}  // namespace vramshim
