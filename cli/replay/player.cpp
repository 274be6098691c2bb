#include "cli/replay/player.h"

#include <unordered_map>

#include "pool/free.h"

namespace vramshim::replay {
namespace {

// The pool learns from the gaps between calls, so it must see the recorded ones.
Nanoseconds recorded_time = 0;
ContextLock never_ends;
constexpr Quirks no_quirks{.rounding = {}, .any_free_takes_any_memory = true};

struct PaperMemory {
  size_t total = 0;
  Rounding rounding;
  size_t held = 0;
  size_t in_vendor_pool = 0;
  Address next_address = GiB;
  std::unordered_map<Address, size_t> sizes{};
  bool may_spill = false;
  size_t spilled = 0;
  size_t peak_spilled = 0;
};

// One process's context, so that processes share no block. The device serves nobody else, and its
// work is done by the time that anyone asks. The vendor's own pool holds just what is live in it.
class PaperDevice final : public Context {
 public:
  explicit PaperDevice(PaperMemory& memory) : Context(no_quirks, never_ends), memory_(memory) {}

  Status obtain(size_t bytes, Kind kind, AllocResult& result) {
    const size_t size = kind == Kind::vendor_pool ? bytes : memory_.rounding.up(bytes);
    if (size > memory_.total - memory_.held) return out_of_memory;
    result.base = std::exchange(memory_.next_address, memory_.next_address + round_up(size, 256));
    memory_.sizes[result.base] = size;
    memory_.held += size;
    if (kind == Kind::vendor_pool) memory_.in_vendor_pool += size;
    return success;
  }

  Status evict(Address base, Kind kind) override {
    const size_t size = memory_.sizes.extract(base).mapped();
    memory_.held -= size;
    if (kind == Kind::vendor_pool) memory_.in_vendor_pool -= size;
    return success;
  }

  // The host has room for anything. Such a block has no record in the pool.
  Status spill(const Request& request, AllocResult& result, Refusal& /*refusal*/) override {
    if (!memory_.may_spill || !request.may_spill) return out_of_memory;
    result.base = std::exchange(memory_.next_address, memory_.next_address + 256);
    memory_.sizes[result.base] = request.bytes;
    memory_.peak_spilled = std::max(memory_.peak_spilled, memory_.spilled += request.bytes);
    return success;
  }

  std::optional<DeviceMemory> memory() override {
    return DeviceMemory{memory_.total - memory_.held, memory_.total};
  }
  size_t vendor_reserved(bool /*on_host*/) override { return memory_.in_vendor_pool; }
  Status record_event(void*&, void*) override { return success; }
  Status query_event(void*) override { return success; }
  bool fence_all_streams(Fence&) override { return true; }

 private:
  Status synchronize() override { return success; }

  PaperMemory& memory_;
};

Policy policy_on_recorded_time(const Script& script, const Knobs& knobs) {
  Policy policy = policy_for(knobs, script.device, script.rounding);
  policy.clock = [] { return recorded_time; };
  return policy;
}

// Sends each step along the routes that the call took.
class Player {
 public:
  Player(const Script& script, const Knobs& knobs, size_t cap)
      // What was granted did fit: managed memory can pass the device's size.
      : memory_{std::max(script.device.total_bytes, script.peak_used), script.rounding},
        first_slots_(script.first_slots),
        pool_(addresses_, script.device, cap, policy_on_recorded_time(script, knobs)),
        live_(script.slots) {
    memory_.may_spill = knobs.spill.has_value();
    for (size_t count = first_slots_.size(); count > 0; --count) devices_.emplace_back(memory_);
  }

  bool allocate(const Step& step) {
    const Kind kind = served_as(static_cast<Kind>(step.kind));
    PaperDevice& device = device_of(step);
    const auto obtain = [&](size_t bytes, AllocResult& result) {
      return device.obtain(bytes, kind, result);
    };
    // A trace has no shapes: pitched blocks of one size are taken to be alike.
    const Shape shape{.width = kind == Kind::pitched ? size_t{step.bytes} : 0};
    AllocResult result;
    Request request{&device, kind, step.bytes, obtain, shape, step.stream};
    request.may_spill = kind <= Kind::vendor_pool;
    const Status status = pool_.allocate(request, result);
    live_[step.slot] = result.base;
    return status == success;
  }

  void free(const Step& step) {
    const auto kind = static_cast<Kind>(step.kind);
    const Address base = live_[step.slot];
    const BlockInfo block =
        is_known_by_handle(kind) ? claim_handle(pool_, kind, base) : claim(addresses_, base, false);
    if (!block.is_live) {
      if (const auto spilled = memory_.sizes.extract(base)) memory_.spilled -= spilled.mapped();
      return;
    }
    Stream stream(nullptr);
    stream.id = step.stream;
    free_claimed(block, base, {.stream = block.kind == Kind::stream_ordered ? &stream : nullptr},
                 [&](Address) { return device_of(step).evict(base, block.kind); });
  }

  Outcome outcome(bool fits) const {
    const Account& account = pool_.account;
    return {fits,
            account.stats.driver_allocations + account.stats.driver_frees,
            account.totals().allocations,
            account.cache_hits(),
            account.ledger.peak_reserved(),
            account.totals().spills,
            memory_.peak_spilled};
  }

 private:
  Kind served_as(Kind recorded) const {
    if (recorded != Kind::vendor_pool && recorded != Kind::stream_ordered) return recorded;
    return pool_.serves_async() ? Kind::stream_ordered : Kind::vendor_pool;
  }

  PaperDevice& device_of(const Step& step) {
    return devices_[std::ranges::upper_bound(first_slots_, size_t{step.slot}) -
                    first_slots_.begin() - 1];
  }

  PaperMemory memory_;
  const std::vector<size_t>& first_slots_;
  std::deque<PaperDevice> devices_;
  ScopedAddressMap addresses_;
  Pool pool_;
  std::vector<Address> live_;  // by slot
};

}  // namespace

Outcome play(const Script& script, const Knobs& knobs, size_t cap,
             FunctionRef<void(size_t)> on_progress) {
  Player player(script, knobs, cap);
  size_t played = 0;
  for (const Step& step : script.steps) {
    recorded_time = static_cast<Nanoseconds>(step.milliseconds) * millisecond;
    if (step.bytes == 0) {
      player.free(step);
    } else if (!player.allocate(step)) {
      return player.outcome(false);
    }
    if (++played % 16384 == 0) on_progress(played);
  }
  return player.outcome(true);
}

}  // namespace vramshim::replay
