// A table that only grows, and so needs no lock: readers write nothing that others read.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

namespace vramshim {

// Stands for all that was added to it. Among a million, two agree once in 40 million runs.
struct Digest {
  uint64_t value = 0x243f6a8885a308d3;

  Digest& add(uint64_t word) {
    const auto product = static_cast<__uint128_t>(value ^ word) * 0x9e3779b97f4a7c15;
    value = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    return *this;
  }
  Digest& add(std::string_view bytes) { return add(std::hash<std::string_view>()(bytes)); }
  Digest& add_address(const void* address) { return add(reinterpret_cast<uintptr_t>(address)); }

  // In two chains, since each step must wait for the one before it.
  Digest& add_addresses(std::span<void* const> addresses) {
    Digest other;
    for (size_t i = 1; i < addresses.size(); i += 2) {
      add_address(addresses[i - 1]);
      other.add_address(addresses[i]);
    }
    if (addresses.size() % 2 == 1) add_address(addresses.back());
    return add(addresses.size()).add(other.value);
  }
};

template <class Value, size_t bucket_count>
class DigestTable {
 public:
  Value* find(Digest key) const { return search(bucket(key).load(std::memory_order_acquire), key); }

  // If threads race, each may call `make`, and all get the same value.
  template <class Make>
  Value& find_or_add(Digest key, const Make& make) {
    Node* first = bucket(key).load(std::memory_order_acquire);
    if (Value* found = search(first, key)) return *found;
    auto* node = new Node{key.value, first, make()};
    while (!bucket(key).compare_exchange_weak(node->next, node)) {
      if (Value* found = search(node->next, key)) {
        delete node;
        return *found;
      }
    }
    return node->value;
  }

 private:
  struct Node {
    uint64_t key;
    Node* next;
    Value value;
  };

  static Value* search(Node* node, Digest key) {
    while (node != nullptr && node->key != key.value) node = node->next;
    return node != nullptr ? &node->value : nullptr;
  }
  std::atomic<Node*>& bucket(Digest key) const { return buckets_[key.value % bucket_count]; }

  mutable std::atomic<Node*> buckets_[bucket_count]{};
};

}  // namespace vramshim
