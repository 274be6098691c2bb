// Owns blocks and shelves, and knows which blocks are neighbours in an arena chunk.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "pool/shelf.h"
#include "tracker/index.h"

namespace vramshim {

class Records {
 public:
  // A shelf with no shape lives for ever; any other, as long as its blocks.
  Shelf& shelf(Context& context, const Shape& shape);
  Shelf* find_shelf(Context& context, const Shape& shape);

  // Like `model`, but in no list and with no fence.
  Block& create(const Block& model, Shelf& shelf);
  void destroy(Block& block);  // which is not in the index

  // Cuts a piece short, and returns the rest as a new one.
  Block& split(Block& block, size_t size);
  // `upper` is destroyed.
  void join(Block& lower, Block& upper);

  Block* piece_before(Block& block) {
    return block.has(not_first_in_chunk) ? as_block(&index.before(block)) : nullptr;
  }
  Block* piece_after(Block& block) {
    return block.has(not_last_in_chunk) ? as_block(&index.after(block)) : nullptr;
  }

  template <class Visit>
  void for_each(Visit visit) {
    index.for_each([&](Allocation& record) { visit(*as_block(&record)); });
  }

  static Block* as_block(Allocation* record) { return static_cast<Block*>(record); }

 private:
  using Slab = std::array<Block, 256>;

  std::vector<std::unique_ptr<Slab>> slabs_;
  BlockQueue spare_;
  std::map<std::pair<Context*, Shape>, Shelf> shelves_;
  Shelf* last_found_ = nullptr;

 public:
  Index index;  // last, so that it lets go of the blocks before they are destroyed
};

}  // namespace vramshim
