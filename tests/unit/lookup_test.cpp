// The address map and the bins, each against a plain std::map.
#include <deque>
#include <map>
#include <random>
#include <thread>

#include "base/units.h"
#include "pool/bins.h"
#include "tests/unit/catch.h"
#include "tests/unit/host_memory.h"
#include "tracker/address_map.h"

using namespace vramshim;

TEST_CASE("the address map finds every byte of a record, and no other") {
  // From neighbouring bytes to addresses that differ only in their highest bits.
  const size_t spacing = GENERATE(as<size_t>{}, 1, 512, 4096, 3 * MiB, size_t{1} << 54);
  std::mt19937_64 random(2);
  std::map<Address, Allocation> records;
  ScopedAddressMap map;
  for (int round = 0; round < 20000; ++round) {
    const Address base = (1 + random() % 500) * spacing;
    if (const auto known = records.find(base); known != records.end()) {
      map.erase(known->second);
      records.erase(known);
    } else {
      Allocation& record = records[base];
      record.base = base;
      record.size = 1 + random() % spacing;
      map.reserve();
      map.insert(record);
      if (map.likely_at(base) != &record) FAIL("round " << round);
    }
    const Address probe = random() % (502 * spacing);
    const auto below = records.find(probe - probe % spacing);
    const bool inside = below != records.end() && probe - below->first < below->second.size;
    if (map.overlapping(probe) != (inside ? &below->second : nullptr)) FAIL("round " << round);
  }
  CHECK(map.overlapping(SIZE_MAX) == nullptr);
}

TEST_CASE("erasing a record that was displaced leaves its successor") {
  ScopedAddressMap map;
  Allocation stale{.base = GiB, .size = MiB};
  Allocation fresh = stale;
  for (Allocation* record : {&stale, &fresh}) {
    map.reserve();
    map.insert(*record);
    map.erase(stale);
  }
  CHECK(map.overlapping(GiB) == &fresh);
  map.erase(fresh);
  CHECK(map.likely_at(GiB) == nullptr);
}

TEST_CASE("a record that stays is always found, whatever a writer does around it") {
  ScopedAddressMap map;
  std::array<Allocation, 16> records;
  for (size_t i = 0; i < records.size(); ++i)
    records[i] = {.base = GiB + (size_t{512} << 2 * i), .size = 512};
  Allocation& staying = records[1];
  map.reserve();
  map.insert(staying);
  std::atomic<bool> is_done = false;
  std::thread writer([&] {
    std::mt19937 random(4);
    for (int round = 0; round < 1'000'000; ++round) {
      Allocation& record = records[random() % records.size()];
      if (&record == &staying) continue;
      if (map.likely_at(record.base) == &record) {
        map.erase(record);
      } else {
        map.reserve();
        map.insert(record);
      }
    }
    is_done = true;
  });
  size_t missed = 0;
  while (!is_done) missed += map.overlapping(staying.base + 511) == &staying ? 0 : 1;
  writer.join();
  CHECK(missed == 0);
}

TEST_CASE("the bins give the best fit through many more sizes than they keep") {
  // From less than the first size class to beyond the last.
  const size_t step = GENERATE(as<size_t>{}, 1, 512, 2 * MiB, GiB);
  std::mt19937_64 random(3);
  std::deque<Block> blocks(300);
  std::multimap<size_t, Block*> sizes;
  Bins bins;
  const auto insert = [&](Block& block) {
    block.size = (1 + random() % 20000) * step;
    bins.insert(block, block.size);
    sizes.emplace_hint(sizes.lower_bound(block.size), block.size, &block);
  };
  for (Block& block : blocks) insert(block);
  for (int round = 0; round < 10000; ++round) {
    const size_t wanted = random() % (20000 * step);
    const auto best = sizes.lower_bound(wanted);
    const size_t least = wanted - wanted / 200;
    const Block* below = bins.largest_in(least, wanted);
    if (bins.best_fit(wanted, unlimited) != (best == sizes.end() ? nullptr : best->second) ||
        (below == nullptr ? 0 : below->size) !=
            (best == sizes.lower_bound(least) ? 0 : std::prev(best)->first)) {
      FAIL("round " << round);
    }
    if (best == sizes.end()) continue;
    Block& taken = *best->second;
    sizes.erase(best);
    taken.in_bin.unlink();
    insert(taken);
  }
  CHECK(bins.best_fit(SIZE_MAX, unlimited) == nullptr);
}

TEST_CASE("sizes that come and go leave few bins behind") {
  Bins bins;
  Block block;
  const size_t before = host_memory::bytes_allocated;
  for (size_t size = GiB; size > 0; size -= 4096) {
    bins.insert(block, size);
    block.in_bin.unlink();
  }
  CHECK(host_memory::bytes_allocated - before < 64 * KiB);
}
