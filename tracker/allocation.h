// What is known about one allocation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace vramshim {

using Address = uintptr_t;

// Tells the streams of one context apart. Unlike a handle, it differs between threads' own streams.
using StreamId = uintptr_t;
constexpr StreamId default_stream = 0;

using StackId = uint32_t;
constexpr int stack_id_bits = 20;
constexpr StackId no_stack = 0;
constexpr size_t most_stacks = 100000;      // allocations from any further stack get no_stack
constexpr size_t most_suballocators = 100;  // besides PyTorch
constexpr size_t last_stack = most_stacks + 2 * (most_suballocators + 1);  // with theirs
static_assert(last_stack < 1 << stack_id_bits);

// How an allocation ends: by the program's free, or with its context.
enum class Ending { freed, abandoned };

enum class Kind : uint8_t {
  device,
  pitched,
  stream_ordered,
  vendor_pool,
  special,  // device memory with flags that ordinary blocks lack
  managed,
  array,
  vmm,
  pinned,
  registered,
};

inline constexpr std::array kind_names{"device",  "pitched",   "stream_ordered", "vendor_pool",
                                       "special", "managed",   "array",          "vmm",
                                       "pinned",  "registered"};

constexpr bool is_host_memory(Kind kind) { return kind >= Kind::pinned; }

constexpr bool is_poolable(Kind kind) {
  return kind <= Kind::stream_ordered || kind == Kind::pinned;
}

// No pointer query or plain free can name such an allocation.
constexpr bool is_known_by_handle(Kind kind) {
  return kind == Kind::array || kind == Kind::vmm || kind == Kind::registered;
}

// Reads a field without the lock that guards it. The value is only a hint.
template <class Word>
__attribute__((no_sanitize("thread"))) inline Word peek(const Word& field) {
  Word value;
  __atomic_load(&field, &value, __ATOMIC_ACQUIRE);
  return value;
}

struct Allocation {
  Address base = 0;      // or the handle
  size_t size = 0;       // as charged
  size_t requested = 0;  // as the program sees it
  uint64_t serial = 0;
  StackId stack : stack_id_bits = no_stack;
  uint32_t slab_owner : 4 = 0;  // the thread cache whose slab the record lies in
  Kind kind = Kind::device;
  bool sized_by_program : 1 = false;  // the driver was asked for `requested`, not for `size`
  uint16_t growth : 2 = 0;          // how many ever larger blocks were padded to arrive at this one
  uint16_t unasked_pages : 13 = 0;  // charged since the runtime takes them, but not ours to use

  static constexpr size_t page = 4096;
  size_t capacity() const { return size - unasked_pages * page; }
  size_t extent() const { return sized_by_program ? requested : capacity(); }
  __attribute__((no_sanitize("thread"))) Address peek_end() const {
    const Address end = base + (sized_by_program ? requested : size - unasked_pages * page);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return end;
  }
};

}  // namespace vramshim
