// What the fast path must decline, wait for and read, over the fake device.
#include <future>
#include <set>
#include <thread>

#include "base/override.h"
#include "pool/capture_gate.h"
#include "pool/decay.h"
#include "pool/figures.h"
#include "pool/free.h"
#include "pool/validate.h"
#include "tests/unit/catch.h"
#include "tests/unit/fake_device.h"

namespace {

using namespace vramshim;

struct OnFakeDevice {
  Address allocate(Kind kind, size_t bytes, size_t stream = 0, bool in_other = false) {
    Context& owner = in_other ? other : context;
    const auto obtain = [&](size_t size, AllocResult& made) {
      return device.allocate(owner, kind, size, made.base);
    };
    AllocResult result;
    REQUIRE(pool.allocate({&owner, kind, bytes, obtain, {}, fake::stream_at(stream).id}, result) ==
            success);
    return result.base;
  }
  Block& block_at(Address base) { return *as_block(addresses.likely_at(base)); }
  Status free_on_stream(Address base, size_t stream) {
    return fake::Fast::free_on_stream(block_at(base), base, context.id, fake::stream_at(stream));
  }

  // The test says where the vendor's pool puts each allocation, and how large the pool then is.
  Status pass(
      Address base, size_t bytes, size_t pool_size, const std::function<void()>& during = [] {}) {
    const auto call = [&] { return during(), device.in_vendor_pool = pool_size, success; };
    return fake::Pass::allocate<Kind::vendor_pool>({pool, pool.vendor_pool, context}, bytes, 0,
                                                   base, call);
  }
  Status pass_free(Address base, const std::function<void()>& during = [] {}) {
    return fake::Pass::free<Kind::vendor_pool>(block_at(base), base,
                                               [&] { return during(), success; });
  }
  void pass_pair(Address base, size_t bytes, size_t pool_size) {
    REQUIRE(pass(base, bytes, pool_size) == success);
    REQUIRE(pass_free(base) == success);
  }
  size_t charged() const { return pool.account.ledger.vendor_reserved(); }

  explicit OnFakeDevice(const Knobs& knobs = {})
      : pool(addresses, identity, unlimited, policy_for(knobs, identity, cuda_rounding)) {
    fake::Api::current = &context;
    pool.renew_quotas();
  }

  const DeviceIdentity identity{"cuda", 0, "GPU-0", "fake", 4 * GiB};
  fake::Device device;
  ContextLock lock;
  fake::Context context{device, lock, 1};
  fake::Context other{device, lock, 2};
  ScopedAddressMap addresses;
  Pool pool;
};

Knobs knobs_with(PoolMode mode, bool free_waits) {
  Knobs knobs;
  knobs.pool = mode;
  knobs.free_waits = free_waits;
  return knobs;
}
struct WithoutWaits : OnFakeDevice {
  explicit WithoutWaits(PoolMode mode = PoolMode::blocks) : OnFakeDevice(knobs_with(mode, false)) {}

  void free(Address base) {
    REQUIRE(fake::Fast::free<false>(block_at(base), base, context.id) == success);
  }
  // 0 if the fast path declines.
  Address hit(size_t bytes) {
    Address base = 0;
    fake::Fast::allocate<Kind::device, false>({pool, pool.plain, context}, bytes, 0, base);
    return base;
  }
  void count_calls() {
    device.on_call = [this](auto&, auto) { return ++calls, true; };
  }
  int calls = 0;
};
struct WithArena : OnFakeDevice {
  WithArena() : OnFakeDevice(knobs_with(PoolMode::arena, true)) {}

  Status free_without_host_memory(Address base, FreeCall call) {
    const Override none(host_memory::allocations_left, std::optional<size_t>(0));
    return free_claimed(claim(addresses, base, false), base, call,
                        [](Address) { return invalid_value; });
  }
};

struct Cancelled {};
void cancel() { throw Cancelled(); }

}  // namespace

TEST_CASE_METHOD(OnFakeDevice, "a steady loop does not read the vendor's pool") {
  for (int round = 0; round < 100; ++round) {
    if (round == 2) context.readings = 0;
    pass_pair(GiB, 8 * MiB, 32 * MiB);
    REQUIRE(pass(GiB, MiB, 32 * MiB) == success);
    pass_pair(GiB + MiB, MiB, 32 * MiB);
    REQUIRE(pass_free(GiB) == success);
  }
  CHECK(context.readings == 0);
  CHECK(charged() == 32 * MiB);
}

TEST_CASE_METHOD(OnFakeDevice,
                 "the vendor's pool is read whenever it may have outgrown its charge") {
  constexpr size_t size = 64 * MiB;
  pass_pair(GiB, size, size);
  SECTION("at a new address") { pass_pair(2 * GiB, size, 2 * size); }
  SECTION("at an old address, after a query has seen it shrink") {
    device.in_vendor_pool = 0;
    pool.vendor_pool.read(context);
    pass_pair(GiB, size, 2 * size);
  }
  SECTION("after it was seen to shrink by less than a step") {
    pass_pair(GiB + size, 2 * MiB, size - 2 * MiB);
    pass_pair(GiB, size, 2 * size);
  }
  SECTION("after another pool has grown by what it shrank") {
    pool.vendor_pool.read(context);
    pass_pair(GiB, size, 2 * size);
  }
  SECTION("after it has moved to other addresses") {
    pass_pair(2 * GiB, size, size);
    pass_pair(GiB, size, 2 * size);
  }
  SECTION("when more is live than before") {
    pass_pair(GiB + size, 16 * MiB, size);
    REQUIRE(pass(GiB, size, size) == success);
    pass_pair(GiB + size, 16 * MiB, 2 * size);
  }
  CHECK(charged() == 2 * size);
}

TEST_CASE_METHOD(OnFakeDevice, "during a capture the fast path makes no call") {
  const Address plain = allocate(Kind::device, MiB);
  const Address ordered = allocate(Kind::stream_ordered, MiB);
  REQUIRE(pass(2 * GiB, MiB, MiB) == success);
  CaptureGate::begin_capture();
  pool.renew_quotas();
  CHECK(fake::Fast::free(block_at(plain), plain, context.id) == declined);
  CHECK(free_on_stream(ordered, 1) == declined);
  CHECK(pass_free(2 * GiB) == declined);
  CHECK(pass(3 * GiB, MiB, MiB) == declined);
  CaptureGate::end_capture();
}

TEST_CASE_METHOD(OnFakeDevice, "the fast path does not cache an exported block") {
  const Address base = allocate(Kind::device, MiB);
  look_up(addresses, base, exported);
  CHECK(fake::Fast::free(block_at(base), base, context.id) == declined);
}

TEST_CASE_METHOD(OnFakeDevice, "the end of a context waits for the fast path's event call") {
  const Address base = allocate(Kind::stream_ordered, MiB);
  std::future<void> ending;
  device.on_call = [&](auto&, auto) {
    ending = std::async(std::launch::async, [&] { const Pool::ContextEnding closed(pool); });
    CHECK(ending.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
    return true;
  };
  CHECK(free_on_stream(base, 1) == success);
  ending.get();
}

TEST_CASE_METHOD(OnFakeDevice, "a thread that is cancelled in the driver leaves nothing behind") {
  const Address plain = allocate(Kind::device, MiB);
  const Address ordered = allocate(Kind::stream_ordered, MiB);
  REQUIRE(pass(2 * GiB, MiB, MiB) == success);
  device.on_call = [](auto&, auto) { return cancel(), true; };
  CHECK_THROWS_AS(fake::Fast::free(block_at(plain), plain, context.id), Cancelled);
  CHECK_THROWS_AS(free_on_stream(ordered, 1), Cancelled);
  CHECK_THROWS_AS(pass_free(2 * GiB, cancel), Cancelled);
  CHECK_THROWS_AS(pass(3 * GiB, MiB, MiB, cancel), Cancelled);
  CHECK(pool.renew_and_check_quiet());
  CHECK(pool.account.ledger.in_flight() == 0);
  for (const Address base : {plain, ordered, 2 * GiB}) CHECK(look_up(addresses, base).is_live);
  CHECK(!validate(pool));
}

TEST_CASE_METHOD(WithoutWaits, "an answer about an event is void once the event has been reused") {
  Address base = allocate(Kind::device, MiB);
  free(base);
  bool is_first = true;
  device.on_call = [&](auto&, auto) {
    if (!std::exchange(is_first, false)) return true;
    REQUIRE(allocate(Kind::device, MiB) == base);
    context.queued[0] += 100;
    free(base);
    return true;
  };
  SECTION("on the fast path") {
    CHECK(hit(MiB) == 0);
    CHECK(block_at(base).block_pool->done_through == 0);
  }
  SECTION("on the slow path") { pool.collect(true); }
  CHECK(block_at(base).is_pending());
}

TEST_CASE("while the device keeps up, one query answers for every free so far") {
  WithoutWaits test(GENERATE(PoolMode::blocks, PoolMode::arena));
  const size_t shortfall = GENERATE(as<size_t>{}, 0, 4 * KiB);
  std::vector<Address> blocks;
  for (size_t size = 1; size <= 20; ++size)
    blocks.push_back(test.allocate(Kind::device, size * 16 * KiB));
  for (const Address base : blocks) test.free(base);
  test.count_calls();
  for (size_t size = 1; size <= 20; ++size) CHECK(test.hit(size * 16 * KiB - shortfall) != 0);
  CHECK(test.calls == 1);
}

TEST_CASE("while it lags, a hit asks about no more than one free that is not done") {
  WithoutWaits test(GENERATE(PoolMode::blocks, PoolMode::arena));
  std::array<Address, 20> blocks{};
  for (Address& base : blocks) base = test.allocate(Kind::device, MiB);
  for (const Address base : blocks) {
    test.context.queued[0] += 100;
    test.free(base);
  }
  CHECK(test.hit(MiB) == 0);
  test.count_calls();
  for (const Address base : std::span(blocks).first(10)) {
    test.context.done[0] += 100;
    CHECK(test.hit(MiB) == base);
  }
  CHECK(test.calls == 20);

  // It catches up.
  test.context.done = test.context.queued;
  for (const Address base : std::span(blocks).first(10)) test.free(base);
  for (Address& base : blocks) base = test.hit(MiB);
  for (const Address base : blocks) test.free(base);
  test.calls = 0;
  for (size_t i = 0; i < blocks.size(); ++i) CHECK(test.hit(MiB) != 0);
  CHECK(test.calls == 1);
}

TEST_CASE_METHOD(WithoutWaits, "a light loop leaves the other blocks of a burst to decay") {
  const size_t wanted = GENERATE(as<size_t>{}, MiB, MiB - 4 * KiB);
  const size_t lag = GENERATE(as<size_t>{}, 0, 2);
  std::array<Address, 40> burst{};
  for (Address& base : burst) base = allocate(Kind::device, MiB);
  for (const Address base : burst) free(base);
  std::set<Address> used;
  for (size_t step = 0; step < 200; ++step) {
    const Address base = *used.insert(hit(wanted)).first;
    REQUIRE(base != 0);
    context.queued[0] += 100;
    free(base);
    context.done[0] = minus_or_zero(context.queued[0], 100 * lag);
  }
  CHECK(used.size() == lag + 1);
}

TEST_CASE_METHOD(WithoutWaits,
                 "another context's backlog does not hide that the device has caught up") {
  fake::Api::current = &other;
  other.queued[0] += 1000;
  std::array<Address, 10> stuck{};
  for (Address& base : stuck) base = allocate(Kind::device, MiB, 0, true);
  for (const Address base : stuck)
    REQUIRE(fake::Fast::free(block_at(base), base, other.id) == success);
  fake::Api::current = &context;
  const Address base = allocate(Kind::device, MiB);
  context.queued[0] += 100;
  free(base);
  REQUIRE(hit(MiB) == 0);
  context.done = context.queued;
  CHECK(hit(MiB) == base);
}

TEST_CASE_METHOD(OnFakeDevice, "while the pool decays, a free polls only its own stream") {
  const std::array blocks{allocate(Kind::device, MiB), allocate(Kind::device, MiB),
                          allocate(Kind::device, MiB)};
  const auto free_on = [&](Address base, size_t index) {
    const Stream stream = fake::stream_at(index);
    REQUIRE(free_claimed(claim(addresses, base, false), base, {.stream = &stream},
                         [](Address) { return invalid_value; }) == success);
  };
  free_on(blocks[0], 1);
  free_on(blocks[1], 2);
  pool.is_decaying = true;
  free_on(blocks[2], 2);
  CHECK(block_at(blocks[0]).is_pending());
  CHECK(block_at(blocks[1]).state == State::idle);
}

TEST_CASE_METHOD(WithoutWaits, "a hit takes no block of over twice its size") {
  const Address base = allocate(Kind::device, MiB);
  free(base);
  CHECK(hit(MiB / 2 - 512) == 0);
  CHECK(hit(MiB / 2) == base);
}

TEST_CASE_METHOD(WithoutWaits, "a bin may pass to another size during a query") {
  constexpr size_t size = 1000 * KiB;
  free(allocate(Kind::device, size));
  bool is_first = true;
  device.on_call = [&](auto&, auto) {
    if (!std::exchange(is_first, false)) return true;
    release(pool);
    for (const Address base :
         {allocate(Kind::device, size - 512), allocate(Kind::device, size - 512)})
      free(base);
    REQUIRE(hit(size - 512) != 0);
    return true;
  };
  CHECK(hit(size) == 0);
}

TEST_CASE_METHOD(WithoutWaits,
                 "an event that fails is replaced by several, which must all be done") {
  const Address base = allocate(Kind::device, MiB);
  context.queued = {100, 100, 100};
  free(base);
  device.on_call = [](auto&, auto) { return false; };
  pool.collect(true);
  count_calls();
  pool.collect(true);
  const size_t finished = GENERATE(as<size_t>{}, 0, 2);
  context.done[finished] = context.queued[finished];
  CHECK(hit(MiB) == 0);
}

TEST_CASE_METHOD(WithoutWaits,
                 "a later free's event that covers less neither answers nor waits for it") {
  const Address base = allocate(Kind::device, MiB);
  const Address ordered = allocate(Kind::stream_ordered, 8 * MiB, 1);
  const Address elsewhere = allocate(Kind::device, 8 * MiB, 0, true);
  context.queued[0] += 100;
  free(base);
  const size_t wanted = GENERATE(as<size_t>{}, MiB, 32 * MiB);
  Address later = ordered;
  SECTION("on one stream") {
    REQUIRE(free_on_stream(ordered, 1) == success);
    forget_stream(pool, {&context, fake::stream_at(1).id});
  }
  SECTION("in another context") {
    later = elsewhere;
    fake::Api::current = &other;
    REQUIRE(fake::Fast::free(block_at(elsewhere), elsewhere, other.id) == success);
  }
  CHECK(hit(wanted) == 0);
  CHECK(block_at(base).is_pending());
  CHECK(block_at(later).state == State::idle);
}

TEST_CASE_METHOD(WithArena,
                 "with no host memory, a piece freed in a capture waits for every context") {
  const Address base = allocate(Kind::stream_ordered, MiB, 1);
  context.peer = &other;
  add_stream_use(look_up(addresses, base), other, fake::stream_at(2));
  other.queued[2] += 100;
  context.queued[0] += 1;
  const Stream stream = fake::stream_at(1);
  CaptureGate::begin_capture();
  const Status status = free_without_host_memory(base, {.stream = &stream});
  CaptureGate::end_capture();
  pool.renew_quotas();
  REQUIRE(status == success);
  CHECK(context.done[0] == 0);
  CHECK_FALSE(block_at(base).fence.is_within(context));
  SECTION("when it is polled") { pool.collect(true); }
  SECTION("when it is polled with no host memory") {
    const Override none(host_memory::allocations_left, std::optional<size_t>(0));
    pool.collect(true);
  }
  SECTION("when the pool decays") { trim_without_waiting(pool, 0); }
  pool.collect(true);
  CHECK(block_at(base).is_pending());
  other.done = other.queued;
  release(pool);
  CHECK(device.held == 0);
}

TEST_CASE_METHOD(WithArena, "outside a capture its free waits, and it is idle if that is enough") {
  const Address base = allocate(Kind::stream_ordered, MiB);
  context.needs_events_to_wait = GENERATE(false, true);
  context.queued[0] += 100;
  CHECK(free_without_host_memory(base, {}) == success);
  CHECK(context.done == context.queued);
  CHECK(block_at(base).is_pending() == context.needs_events_to_wait);
}

TEST_CASE_METHOD(WithArena, "two threads' pieces on one stream each keep their own fence") {
  // This thread's cache has seen more frees, so its earlier free has the higher number.
  for (int i = 0; i < 4; ++i) free_on_stream(allocate(Kind::stream_ordered, MiB), 0);
  pool.collect(true);
  const Address earlier = allocate(Kind::stream_ordered, MiB, 1);
  Address later = 0;
  std::thread([&] { later = allocate(Kind::stream_ordered, MiB, 1); }).join();
  REQUIRE(later == earlier + MiB);
  REQUIRE(free_on_stream(earlier, 1) == success);
  context.queued[1] += 100;
  REQUIRE(free_on_stream(later, 1) == success);
  cache_figures(pool, {});  // which merges all that can be
  pool.collect(true);
  CHECK(as_block(addresses.overlapping(later))->is_pending());
}

TEST_CASE_METHOD(OnFakeDevice,
                 "a new stream with an old one's handle does not get its pending blocks") {
  const Address base = allocate(Kind::stream_ordered, MiB, 1);
  context.queued[1] += 100;
  REQUIRE(free_on_stream(base, 1) == success);
  forget_stream(pool, {&context, fake::stream_at(1).id});
  CHECK(allocate(Kind::stream_ordered, MiB, 1) != base);
}

TEST_CASE_METHOD(OnFakeDevice, "a block goes to the stream that it was freed on") {
  const Address base = allocate(Kind::stream_ordered, MiB, 1);
  context.queued[2] += 100;
  REQUIRE(free_on_stream(base, 2) == success);
  CHECK(allocate(Kind::stream_ordered, MiB, 1) != base);
  CHECK(allocate(Kind::stream_ordered, MiB, 2) == base);
}

TEST_CASE_METHOD(OnFakeDevice, "a pending block that the driver will not free stays pending") {
  const Address base = allocate(Kind::stream_ordered, MiB, 1);
  context.queued[1] += 100;
  REQUIRE(free_on_stream(base, 1) == success);
  device.on_call = [](auto&, auto) { return false; };
  PoolLock held(pool);
  Victims victims(pool);
  victims.take(block_at(base));
  CHECK(victims.evict(held) == fake::injected_failure);
  CHECK(block_at(base).is_pending());
}

TEST_CASE_METHOD(OnFakeDevice, "calls that fail take no host memory for good") {
  allocate(Kind::device, MiB);
  const size_t before = host_memory::bytes_allocated;
  const auto failing = [](size_t, AllocResult&) { return invalid_value; };
  AllocResult result;
  for (int i = 0; i < 1000; ++i) pool.allocate({&context, Kind::device, MiB, failing}, result);
  CHECK(host_memory::bytes_allocated == before);
}

TEST_CASE_METHOD(OnFakeDevice, "the peak of a call that is passed on is seen") {
  pass_pair(GiB, 8 * MiB, 32 * MiB);
  CHECK(pool.account.stats.peak_live == 8 * MiB);
}

TEST_CASE_METHOD(OnFakeDevice, "a free that fails keeps the streams recorded on its block") {
  const Address base = allocate(Kind::stream_ordered, MiB, 1);
  add_stream_use(look_up(addresses, base), context, fake::stream_at(2));
  context.queued[2] += 100;
  const Stream stream = fake::stream_at(1);
  const auto free = [&](FreeCall call) {
    return free_claimed(claim(addresses, base, false), base, call,
                        [](Address) { return invalid_value; });
  };
  REQUIRE(free({.is_for_pinned = true}) == invalid_value);
  REQUIRE(free({.stream = &stream}) == success);
  CHECK(allocate(Kind::stream_ordered, MiB, 1) != base);
}

TEST_CASE_METHOD(OnFakeDevice, "a stream's lists end with it, or with its context") {
  BlockPool& plain = *CacheRef(pool, pool.driver_blocks, context).block_pool;
  for (const size_t stream : {1, 2}) {
    REQUIRE(free_on_stream(allocate(Kind::stream_ordered, MiB), stream) == success);
  }
  forget_stream(pool, {&context, fake::stream_at(1).id});
  CHECK(plain.find_stream_cache(fake::stream_at(1).id) == nullptr);
  CHECK(plain.find_stream_cache(fake::stream_at(2).id) != nullptr);
  forget_context(pool, context);
  CHECK(plain.find_stream_cache(fake::stream_at(2).id) == nullptr);
}
