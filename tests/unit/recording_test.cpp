// A free on a stream records its event after it has cached the block. What others see meanwhile.
#include <set>

#include "tests/unit/on_fake_device.h"

namespace {

using namespace vramshim;

// Its event is one that was recorded earlier and is done.
struct FreeOnBusyStream : OnFakeDevice {
  struct Cancelled {};

  FreeOnBusyStream() {
    REQUIRE(free_on_stream(allocate(Kind::stream_ordered, MiB, 1), 1) == success);
    base = allocate(Kind::stream_ordered, MiB, 1);
    context.queued[1] += 100;
  }
  void free_while(const std::function<bool()>& recording) {
    device.on_call = [&, is_first = true](auto&, auto) mutable {
      return !std::exchange(is_first, false) || recording();
    };
    REQUIRE(free_unless_cancelled() == success);
    device.on_call = [](auto&, auto) { return true; };
  }
  Status free_unless_cancelled() try { return free_on_stream(base, 1); } catch (const Cancelled&) {
    return success;
  }
  Address base = 0;
};

}  // namespace

TEST_CASE_METHOD(FreeOnBusyStream, "an event is not believed until it has been recorded") {
  SECTION("while that is under way") {
    free_while([&] { return pool.collect(true), true; });
  }
  SECTION("if that fails") {
    free_while([] { return false; });
  }
  SECTION("if the thread is cancelled in it") {
    free_while([]() -> bool { throw Cancelled(); });
  }
  CHECK(allocate(Kind::stream_ordered, MiB, 2) != base);
  context.done = context.queued;
  CHECK(allocate(Kind::stream_ordered, MiB, 2) == base);
}

TEST_CASE_METHOD(FreeOnBusyStream,
                 "a poll meanwhile does not make the block wait for other streams") {
  context.queued[0] += 100;
  free_while([&] { return pool.collect(true), true; });
  context.done[1] = context.queued[1];
  CHECK(allocate(Kind::stream_ordered, MiB, 2) == base);
}

TEST_CASE_METHOD(FreeOnBusyStream, "an event that is being recorded serves no other free") {
  const Address second = allocate(Kind::stream_ordered, 2 * MiB, 2);
  free_while([&] {
    const Event* event = block_at(base).fence.first();
    REQUIRE(allocate(Kind::stream_ordered, MiB, 1) == base);
    CHECK(free_on_stream(second, 2) == declined);
    Fence lent;
    LentEvents::attach(CacheRef(pool, pool.plain, context).block_pool->events.lend(context), lent);
    CHECK(lent.first() != event);
    Fence other_fence;
    other_fence.add_stream(context, fake::stream_at(2).handle);
    CHECK(other_fence.first() != event);
    return true;
  });
}

TEST_CASE_METHOD(FreeOnBusyStream, "passing over such an event does not add one each time") {
  LentEvents& events = CacheRef(pool, pool.plain, context).block_pool->events;
  std::set<const Event*> seen;
  for (int i = 0; i < 100; ++i) {
    free_while([&] {
      REQUIRE(allocate(Kind::stream_ordered, MiB, 1) == base);
      Event* other_event = events.lend(context);
      seen.insert(other_event);
      events.restore(other_event);
      return true;
    });
  }
  CHECK(seen.size() <= 2);
}

TEST_CASE_METHOD(FreeOnBusyStream, "an event that once failed is used again") {
  free_while([] { return false; });
  REQUIRE(allocate(Kind::stream_ordered, MiB, 1) == base);
  SECTION("by the slow path") {
    CacheRef(pool, pool.plain, context).block_pool->events.return_to_context();
    context.queued[0] += 100;
    Fence fence;
    fence.add_stream(context, fake::stream_at(2).handle);
    CHECK(fence.poll());
  }
  SECTION("by the fast path") {
    const auto pair = [&] {
      REQUIRE(free_on_stream(base, 1) == success);
      REQUIRE(allocate(Kind::stream_ordered, MiB, 1) == base);
    };
    const size_t before = host_memory::bytes_allocated;
    for (int i = 0; i < 100; ++i) pair();
    CHECK(host_memory::bytes_allocated == before);
  }
}

TEST_CASE_METHOD(OnFakeDevice,
                 "a free on a stream that passes the cache's quota has the quotas dealt again") {
  const Address base = allocate(Kind::stream_ordered, MiB);
  ThreadCache& cache = pool.own_cache();
  cache.lock();
  cache.quotas.cached = 0;
  cache.unlock();
  REQUIRE(free_on_stream(base, 0) == success);
  const CacheLock held(cache);
  CHECK(!cache.may_have_surplus());
}
