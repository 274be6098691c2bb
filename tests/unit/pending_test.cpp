// When a pending block may be reused, and how many queries it takes to learn that.
#include <set>
#include <thread>

#include "pool/capture_gate.h"
#include "pool/decay.h"
#include "pool/figures.h"
#include "tests/unit/on_fake_device.h"

using namespace vramshim;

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

TEST_CASE_METHOD(WithoutWaits, "an answer says nothing of a free that was made during the query") {
  const Address earlier = allocate(Kind::device, MiB);
  const Address later = allocate(Kind::device, 8 * MiB);
  free(earlier);
  bool is_first = true;
  device.on_call = [&](auto&, auto) {
    if (!std::exchange(is_first, false)) return true;
    context.queued[0] += 100;
    free(later);
    return true;
  };
  CHECK(hit(MiB) == earlier);
  CHECK(hit(8 * MiB) == 0);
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
  SECTION("when it is waited for with no host memory") {
    const auto starved = [&] {
      const Override none(host_memory::allocations_left, std::optional<size_t>(0));
      release(pool);
    };
    CHECK_THROWS_AS(starved(), std::bad_alloc);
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
