// What the fast path must decline, wait for and read, over the fake device.
#include <future>

#include "pool/capture_gate.h"
#include "pool/validate.h"
#include "tests/unit/on_fake_device.h"

namespace {

using namespace vramshim;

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

TEST_CASE_METHOD(OnFakeDevice, "the start of a capture knows of a free that is in the driver") {
  const Address plain = allocate(Kind::device, MiB);
  const Address ordered = allocate(Kind::stream_ordered, MiB);
  int calls_seen = 0;
  device.on_call = [&](auto&, auto) { return calls_seen += !pool.renew_and_check_quiet(), true; };
  REQUIRE(fake::Fast::free(block_at(plain), plain, context.id) == success);
  REQUIRE(free_on_stream(ordered, 1) == success);
  CHECK(calls_seen == 2);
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
  for (const Address base : {plain, 2 * GiB}) CHECK(look_up(addresses, base).is_live);
  CHECK(!validate(pool));
  device.on_call = [](auto&, auto) { return true; };
  CHECK(release(pool) == MiB);  // the free on a stream had been made by then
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
