// From an address to its block. The address map gives a hint, which is checked under the lock of
// the block's cache.
#pragma once

#include "pool/eviction.h"

namespace vramshim {

// A copy of a record, good after the lock is dropped.
struct BlockInfo {
  ThreadCache* cache = nullptr;
  Block* block = nullptr;  // may be followed only while claimed
  Context* context = nullptr;
  Address base = 0;
  size_t requested = 0;
  size_t size = 0;  // as charged
  uint64_t serial = 0;
  StreamId stream = default_stream;
  StackId stack = no_stack;
  Kind kind = Kind::device;
  uint8_t traits = 0;
  bool is_live = false;  // and the address is within what the program asked for

  explicit operator bool() const { return cache != nullptr; }
  bool has(unsigned any_of) const { return (traits & any_of) != 0; }
  Pool& pool() const { return cache->pool; }
  bool is_spilled() const { return *this && pool().policy.holds_spills; }
  // The one that the user knows it by.
  Account& account() const { return is_spilled() ? *context->device_account() : pool().account; }
  // Cached, or slack: the vendor knows the address, but the program does not have it.
  bool must_seem_unknown() const { return *this && !is_live && !has(uncached); }
};

// Adds `traits` to a live block.
BlockInfo look_up(AddressMap& map, Address address, uint8_t traits = 0) UNDER_NO_LOCK;

// Puts the live block that holds `address` down to another stack.
void reattribute(AddressMap& map, Address address, StackId stack) UNDER_NO_LOCK;

// These begin a free, if they find a live block. See free.h.
BlockInfo claim(AddressMap& map, Address address, bool interior_frees) UNDER_NO_LOCK;
BlockInfo claim_handle(Pool& pool, Kind kind, Address handle) UNDER_NO_LOCK;

// Calls `change` under the lock, unless the allocation has been freed since it was looked up.
void annotate(const BlockInfo& live, FunctionRef<void(Notes&)> change) UNDER_NO_LOCK;
void add_stream_use(const BlockInfo& live, Context& context, Stream stream) UNDER_NO_LOCK;

// The driver has just given out this memory. So any record of it is stale: its free has yet to
// return, its context is ending, or it was freed by some route that we do not see.
void displace_stale(AddressMap& map, Kind kind, Address base, size_t bytes) UNDER_NO_LOCK;

// The stream's handle is about to mean another stream.
void forget_stream(Pool& pool, StreamScope stream) UNDER_NO_LOCK;
// For these two, the caller is ending it.
void return_lent_events(Pool& pool, Context& context) UNDER_NO_LOCK;
void forget_context(Pool& pool, Context& context) UNDER_NO_LOCK;

}  // namespace vramshim
