// Free blocks by size: an exact size in constant time, the best fit in logarithmic time. Among
// equals the last one freed comes first. A block leaves by unlinking its own hook.
#pragma once

#include <tsl/robin_map.h>

#include <boost/intrusive/set.hpp>
#include <deque>
#include <vector>

#include "pool/block.h"
#include "tracker/index.h"

namespace vramshim {

class Bins {
 public:
  void insert(Block& block) {
    const auto known = by_size_.find(block.size);
    Bin* bin = known == by_size_.end() ? nullptr : known->second;
    if (bin == nullptr || !bin->is_linked()) [[unlikely]] {
      bin = &open_bin(bin, block.size);
    }
    bin->blocks.push_front(block);
  }

  Block* exactly(size_t size) {
    const auto known = by_size_.find(size);
    if (known == by_size_.end() || known->second->blocks.empty()) return nullptr;
    return &known->second->blocks.front();
  }

  Block* smallest_from(size_t size);
  Block* largest_below(size_t size);

 private:
  struct Bin : boost::intrusive::set_base_hook<> {
    size_t size = 0;
    BlockList<&Block::in_bin> blocks;
  };
  struct SizeOf {
    using type = size_t;
    size_t operator()(const Bin& bin) const { return bin.size; }
  };
  struct HashSize {
    size_t operator()(size_t size) const { return spread_bits(size); }
  };

  Bin& open_bin(Bin* known, size_t size);
  void sweep_empty_bins();

  static constexpr size_t bins_always_kept = 4096;

  std::deque<Bin> storage_;
  std::vector<Bin*> spare_;
  tsl::robin_map<size_t, Bin*, HashSize> by_size_;
  // An empty bin stays here until a search trips over it: it is likely to be refilled first.
  boost::intrusive::set<Bin, boost::intrusive::key_of_value<SizeOf>> ordered_;
  size_t sweep_at_ = bins_always_kept;
};

}  // namespace vramshim
