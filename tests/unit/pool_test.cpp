// The pool over a stand-in device, for what no simulator can bring about.
#include "pool/pool.h"

#include <functional>
#include <set>
#include <thread>

#include "base/log.h"
#include "pool/free.h"
#include "tests/unit/catch.h"
#include "tests/unit/fake_device.h"

using namespace vramshim;

namespace {

ContextLock stand_ins_lock;

struct StandIn final : Context {
  StandIn() : Context(fake::quirks, stand_ins_lock, 1) {}

  std::function<void()> on_evict = [] {};
  size_t free = 4 * GiB;
  int samples = 0;
  Status evicted = success;

  Status evict(Address /*base*/, Kind /*kind*/) override { return on_evict(), evicted; }
  std::optional<DeviceMemory> memory() override { return ++samples, DeviceMemory{free, 4 * GiB}; }
  Status record_event(void*& /*event*/, void* /*stream*/) override { return not_supported; }
  Status query_event(void* /*event*/) override { return not_supported; }
  bool fence_all_streams(Fence& /*fence*/) override { return false; }
  Status synchronize() override { return success; }
};

Pool pool_capped_at(AddressMap& addresses, size_t cap) {
  const DeviceIdentity device{"cuda", 0, "GPU-0", "stand-in", 4 * GiB};
  return {addresses, device, cap, policy_for({}, device, cuda_rounding)};
}

// A pool on a clock that moves only when told to.
struct StoppedClock {
  static inline Nanoseconds time = second;

  static Policy policy() {
    Policy policy = policy_for({}, identity, cuda_rounding);
    policy.clock = [] { return time; };
    return policy;
  }

  Address allocate(size_t bytes) {
    const auto obtain = [&](size_t size, AllocResult& made) {
      device.free -= size;
      return made.base = std::exchange(next, next + size), success;
    };
    AllocResult result;
    REQUIRE(pool.allocate({&device, Kind::device, bytes, obtain}, result) == success);
    return result.base;
  }

  bool keeps(Address base) {
    free_claimed(claim(addresses, base, false), base, {}, [](Address) { return success; });
    return pool.account.totals().cached > 0;
  }

  static inline const DeviceIdentity identity{"cuda", 0, "GPU-0", "stand-in", 4 * GiB};
  StandIn device;
  ScopedAddressMap addresses;
  Pool pool{addresses, identity, unlimited, policy()};
  Address next = GiB;
};

}  // namespace

TEST_CASE_METHOD(StoppedClock, "a plain free needs no host memory, and its block is reused") {
  const Address base = allocate(2 * MiB);
  const size_t before = host_memory::bytes_allocated;
  REQUIRE(keeps(base));
  CHECK(host_memory::bytes_allocated == before);
  CHECK(allocate(2 * MiB) == base);
}

TEST_CASE("a pitched block that outgrows its estimate stays reserved until it is given back") {
  StandIn device;
  ScopedAddressMap addresses;
  Pool pool = pool_capped_at(addresses, 10 * MiB);
  size_t reserved_meanwhile = 0;
  device.on_evict = [&] { reserved_meanwhile = pool.account.ledger.in_flight(); };
  AllocResult result;
  const auto obtain = [](size_t, AllocResult& made) {
    return made = {GiB, 1024, 16 * MiB}, success;
  };
  set_log_level(LogLevel::off);
  CHECK(pool.allocate({&device, Kind::pitched, 8 * MiB, obtain, {0, 1, 1, 1}}, result) ==
        out_of_memory);
  CHECK(reserved_meanwhile == 8 * MiB);
  CHECK(pool.account.ledger.in_flight() == 0);
}

TEST_CASE_METHOD(StoppedClock, "the fast path serves nothing from a pool that is switched off") {
  const Address idle = allocate(2 * MiB);
  const Address live = allocate(2 * MiB);
  REQUIRE(keeps(idle));
  const CacheRef ref(pool, pool.driver_blocks, device);
  pool.switch_off();
  CHECK(fake::Fast::free(*as_block(addresses.likely_at(live)), live, device.id) == declined);
  Address served = 0;
  CHECK(fake::Fast::allocate<Kind::device>(ref, 2 * MiB, default_stream, served) == declined);
  CHECK(release(pool) == 2 * MiB);
}

TEST_CASE_METHOD(StoppedClock, "blocks that change threads get new records, but only a few") {
  std::vector<Address> blocks(5000);
  const auto records_of_new_thread = [&] {
    std::set<const Allocation*> records;
    std::thread([&] {
      for (Address& block : blocks) records.insert(addresses.likely_at(block = allocate(512)));
      for (const Address block : blocks) keeps(block);
    }).join();
    return records;
  };
  auto records = records_of_new_thread();
  records.merge(records_of_new_thread());
  CHECK(pool.account.stats.driver_allocations == blocks.size());
  CHECK(records.size() == blocks.size() + 1024);
}

TEST_CASE("a pitched shape takes little host memory") {
  StandIn device;
  ScopedAddressMap addresses;
  Pool pool = pool_capped_at(addresses, unlimited);
  constexpr size_t shapes = 2000;
  const size_t before = host_memory::bytes_allocated;
  for (size_t width = 1; width <= shapes; ++width) {
    const auto obtain = [&](size_t, AllocResult& made) {
      return made = {width * MiB, 4096, 4096}, success;
    };
    AllocResult result;
    REQUIRE(pool.allocate({&device, Kind::pitched, 4096, obtain, {0, width, 1, 1}}, result) ==
            success);
  }
  CHECK((host_memory::bytes_allocated - before) / shapes < 600);
}

TEST_CASE_METHOD(StoppedClock, "misses sample the free memory by bytes and by time") {
  for (int i = 0; i < 64; ++i) allocate(2 * MiB);
  CHECK(device.samples == 1);
  allocate(2 * MiB);  // a 32nd of the device since the first
  CHECK(device.samples == 2);
  time += FreeEstimate::longest_unsampled;
  allocate(2 * MiB);
  CHECK(device.samples == 3);
}

TEST_CASE_METHOD(StoppedClock, "our own allocations count against the headroom between samples") {
  device.free = 220 * MiB;
  const Address first = allocate(2 * MiB);
  allocate(32 * MiB);
  CHECK(device.samples == 1);
  CHECK_FALSE(keeps(first));
}

TEST_CASE_METHOD(StoppedClock,
                 "what others take counts against the headroom from the next sample") {
  const Address first = allocate(2 * MiB);
  REQUIRE(keeps(first));
  device.free = 100 * MiB;
  time += FreeEstimate::longest_unsampled;
  CHECK_FALSE(keeps(allocate(8 * MiB)));
}
