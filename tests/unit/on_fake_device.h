// Fixtures: a pool over the fake device, with two contexts.
#pragma once

#include "base/override.h"
#include "pool/free.h"
#include "tests/unit/catch.h"
#include "tests/unit/fake_device.h"

namespace vramshim {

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

inline Knobs knobs_with(PoolMode mode, bool free_waits) {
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

}  // namespace vramshim
