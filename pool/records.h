// A pool's block records. They are reused and never freed, since the address map's readers take no
// lock. Each is reserved, with its place in the map, before the driver is asked.
#pragma once

#include <memory>
#include <vector>

#include "pool/thread_cache.h"
#include "tracker/address_map.h"

namespace vramshim {

class Records {
 public:
  Records(AddressMap& addresses, ThreadCache& central, bool are_pieces)
      : addresses_(addresses), central_(central), are_pieces_(are_pieces) {}

  // No pointer query can name an allocation that is known by its handle, so those have own maps.
  AddressMap& map_for(Kind kind) {
    if (!is_known_by_handle(kind)) [[likely]] {
      return addresses_;
    }
    return handles_[kind == Kind::array ? 0 : kind == Kind::vmm ? 1 : 2];
  }

  // An unused record, in the central cache. It ends with `cancel`, or with `insert` and `destroy`.
  [[gnu::always_inline]] Block& reserve(Kind kind, const ThreadCache& user) UNDER_POOL_LOCK {
    Block*& spare = spare_[user.number];
    if (spare == nullptr) [[unlikely]] {
      are_pieces_ ? add_slab(piece_slabs_, user.number) : add_slab(slabs_, user.number);
    }
    map_for(kind).reserve();
    Block& block = *std::exchange(spare, reinterpret_cast<Block*>(spare->stream));
    block.kind = kind;
    return block;
  }
  // The same, describing the memory that `block` does.
  Block& reserve_copy(const Block& block, const ThreadCache& user) UNDER_POOL_LOCK {
    Block& copy = reserve(block.kind, user);
    static_cast<Allocation&>(copy) = block;
    copy.slab_owner = user.number;
    copy.traits = block.traits;
    return copy;
  }
  // For a block that `user` takes from another cache, whose record shares cache lines with that
  // thread's. Null if it should keep that: only a few slabs are added for this, or blocks that pass
  // through every cache would leave records in each.
  Block* reserve_replacement(const Block& block, const ThreadCache& user) UNDER_POOL_LOCK try {
    constexpr size_t most_slabs = 4;
    const bool has_room = spare_[user.number] != nullptr || slab_counts_[user.number] < most_slabs;
    return has_room && block.slab_owner != user.number ? &reserve_copy(block, user) : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  void insert(Block& block) UNDER_POOL_LOCK { map_for(block.kind).insert(block); }

  // For these two the block's own cache is locked too.
  void cancel(Block& block) UNDER_POOL_LOCK {
    map_for(block.kind).cancel();
    recycle(block);
  }
  void destroy(Block& block) UNDER_POOL_LOCK {
    map_for(block.kind).erase(block);
    recycle(block);
  }

  // A steady loop of calls that are passed on gets the same few addresses again and again. So the
  // fast path leaves their records in the map, and keeps the reservation that it did not use.
  [[gnu::always_inline]] void vacate(Block& block) UNDER_POOL_LOCK {
    block.state = State::vacant;
    vacant_.push_back(block);
    if (++vacant_count_ > most_vacant) [[unlikely]] {
      destroy(reoccupy(vacant_.front()));
    }
  }
  [[gnu::always_inline]] Block& reoccupy(Block& block) UNDER_POOL_LOCK {
    --vacant_count_;
    unlink_linked(block.in_queue);
    return block;
  }
  [[gnu::always_inline]] Block& reserve_or_reuse() UNDER_POOL_LOCK {
    return kept_ != nullptr ? *std::exchange(kept_, nullptr) : reserve(Kind::device, central_);
  }
  [[gnu::always_inline]] void keep_reservation(Block& reserved) UNDER_POOL_LOCK {
    if (Block* other = std::exchange(kept_, &reserved)) cancel(*other);
  }

  // In no order, and only those that stand for memory or a free. `visit` may destroy any block.
  void for_each(const auto& visit) NO_THREAD_SAFETY_ANALYSIS {
    const auto visit_all = [&](auto& slabs) NO_THREAD_SAFETY_ANALYSIS {
      for (const auto& slab : slabs) {
        for (Block& block : *slab) {
          if (block.state != State::unused && block.state != State::vacant) visit(block);
        }
      }
    };
    are_pieces_ ? visit_all(piece_slabs_) : visit_all(slabs_);
  }

 private:
  static constexpr size_t most_vacant = 4096;

  template <class Record>
  using Slabs = std::vector<std::unique_ptr<std::array<Record, 256>>>;

  template <class Record>
  [[gnu::noinline]] void add_slab(Slabs<Record>& slabs, size_t owner) UNDER_POOL_LOCK {
    for (Block& block : *slabs.emplace_back(std::make_unique<std::array<Record, 256>>())) {
      block.slab_owner = owner;
      recycle(block);
    }
    ++slab_counts_[owner];
  }
  void recycle(Block& block) UNDER_POOL_LOCK {
    block.fence.clear();
    if (block.block_pool != nullptr) block.cache->disown(block);
    block.state = State::unused;
    block.bin = nullptr;
    block.cache = &central_;
    block.stream = reinterpret_cast<StreamId>(std::exchange(spare_[block.slab_owner], &block));
  }

  AddressMap& addresses_;
  std::array<ScopedAddressMap, 3> handles_;
  ThreadCache& central_;
  const bool are_pieces_;
  BlockQueue vacant_;
  size_t vacant_count_ = 0;
  Slabs<Block> slabs_;
  Slabs<Piece> piece_slabs_;
  std::array<size_t, thread_slots> slab_counts_{};
  Block* kept_ = nullptr;
  // By cache, so that two threads' records do not lie side by side. A spare record's `stream` holds
  // the address of the next.
  std::array<Block*, thread_slots> spare_{};
};

}  // namespace vramshim
