// A program that takes seeded random steps on a pool over the fake device, by the fast path and the
// slow one. The pool's invariants, and what the program is owed, are checked after each.
#pragma once

#include <random>
#include <thread>

#include "base/log.h"
#include "base/override.h"
#include "pool/capture_gate.h"
#include "pool/decay.h"
#include "pool/free.h"
#include "pool/validate.h"
#include "tests/unit/fake_device.h"

namespace vramshim::fake {

struct Mode {
  PoolMode pool = PoolMode::blocks;
  bool free_waits = true;
  size_t cap = unlimited;
  size_t spill = 0;
};

// What a second thread does while the first is in the driver.
enum class Action { free, query, take_cached, reclaim, capture, end_context, count };

// Each is asked at every chance that it has.
struct Trouble {
  std::function<bool()> fails_call = [] { return false; };
  std::function<std::optional<size_t>()> host_allocations_left = [] { return std::nullopt; };
  std::function<std::optional<Action>()> interruption = [] { return std::nullopt; };
};

class Model {
 public:
  Model(Mode mode, Trouble trouble, uint64_t seed = 1)
      : trouble_(std::move(trouble)),
        random_(seed),
        pool_(addresses_, identity_, mode.cap, policy(mode)),
        spill_pool_(addresses_, host_, mode.spill, spill_policy(pool_.policy)) {
    device_.pool = &pool_;
    device_.spill_pool = &spill_pool_;
    set_log_level(LogLevel::off);
    device_.on_call = [&](const vramshim::Context& caller, CallType type) {
      if (is_nested_) return true;
      expect(!began_in_capture_ || !is_capturing_ || type == CallType::memory,
             "a capture sees no wait or event call");
      if (const auto action = trouble_.interruption()) interrupt(*action, caller, type);
      return !trouble_.fails_call();
    };
  }
  Model(const Model&) = delete;
  ~Model() {
    if (is_capturing_) CaptureGate::end_capture();
  }

  // The first thing that went wrong, or nothing.
  std::string run(size_t steps) {
    for (size_t i = 0; i < steps && wrong_.empty(); ++i) {
      time_ += static_cast<Nanoseconds>(below(4)) * millisecond;
      step();
      check();
      const Ledger& ledger = pool_.account.ledger;
      expect(ledger.in_flight() == 0, "no reservation is left");
      expect(ledger.reserved() - ledger.vendor_reserved() == device_.held - device_.in_vendor_pool,
             "the ledger has what the device has");
      size_t live = 0;
      for (const Buffer& buffer : live_) live += buffer.bytes;
      const Totals totals = pool_.account.totals();
      expect(totals.live + totals.spilled == live, "what is live is counted");
      expect(pool_.account.stats.peak_live >= totals.live && totals.peak_spilled >= totals.spilled,
             "the peak is seen");
      const Ledger& spilled = spill_pool_.account.ledger;
      expect(spilled.reserved() == device_.on_host && device_.on_host <= spilled.cap(),
             "the host has what was spilled, and no more than it may");
      if (!wrong_.empty()) wrong_ += ", in step " + std::to_string(i);
    }
    if (wrong_.empty()) finish();
    return wrong_;
  }

  size_t granted = 0;
  size_t refused = 0;
  size_t fast_calls = 0;
  size_t host_allocations = 0;
  uint64_t hits() const { return pool_.account.cache_hits(); }
  uint64_t spills() const { return pool_.account.totals().spills; }

 private:
  struct Buffer {
    Context* context = nullptr;
    Kind kind = Kind::device;
    size_t stream = 0;
    Address base = 0;
    size_t bytes = 0;
    Progress last_use{};
    bool is_used_elsewhere = false;
    bool is_freed_in_order = false;
  };

  static Policy policy(Mode mode) {
    Knobs knobs;
    knobs.pool = mode.pool;
    knobs.free_waits = mode.free_waits;
    if (mode.spill > 0) knobs.spill = Amount{.bytes = mode.spill};
    Policy policy = policy_for(knobs, identity_, cuda_rounding);
    policy.clock = [] { return time_; };
    return policy;
  }

  std::span<Pool* const> pools() const {
    return std::span(pools_).first(pool_.policy.spills ? 2 : 1);
  }
  Pool& any_pool() { return *pools()[pool_.policy.spills ? below(2) : 0]; }
  size_t below(size_t end) { return random_() % end; }
  bool one_in(size_t count) { return below(count) == 0; }
  void expect(bool holds, const char* what) {
    const host_memory::Plenty plenty;
    if (!holds && wrong_.empty()) wrong_ = std::string("not so: ") + what;
  }
  void check() {
    for (Pool* pool : pools()) {
      if (const auto broken = validate(*pool)) expect(false, broken->c_str());
    }
    if (device_.misuse != nullptr) expect(false, device_.misuse);
  }

  // Runs a call of the pool, at times with too little host memory.
  Status with_host_memory(const auto& call) {
    constexpr size_t plenty = 1 << 20;
    const size_t left = is_nested_ ? plenty : trouble_.host_allocations_left().value_or(plenty);
    host_memory::allocations_left = left;
    Status status = out_of_memory;
    try {
      status = call();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): as the hooks do
    }
    host_allocations += left - *std::exchange(host_memory::allocations_left, std::nullopt);
    return status;
  }

  void step() {
    const size_t choice = below(200);
    Context& context = contexts_[one_in(4) ? 1 : 0];
    in_use_ = &context;
    began_in_capture_ = is_capturing_;
    pool_.is_decaying = choice % 3 == 0;
    if (choice < 88) return allocate(context);
    if (choice < 172) return free();
    if (choice < 182) return void(context.done = context.queued);
    if (choice < 186) return use_on_other_stream();
    if (choice < 192) return query();
    if (choice < 195) return is_capturing_ || one_in(4) ? toggle_capture() : void();
    if (choice < 197) return reclaim();
    if (choice < 199) return forget_stream(any_pool(), {&context, stream_at(below(streams)).id});
    if (one_in(4)) end(context);
  }

  // An action that would rightly wait for the interrupted call is left out.
  void interrupt(Action action, const vramshim::Context& caller, CallType type) {
    is_nested_ = true;
    std::thread([&] {
      check();
      if (action == Action::free) free();
      if (action == Action::query) query();
      if (action == Action::take_cached) take_cached();
      if (action == Action::reclaim) trim_without_waiting(any_pool(), 0);
      if (action == Action::capture) toggle_capture();
      for (Context& context : contexts_) {
        const bool is_free = is_in_fast_path_ ? type == CallType::wait
                                              : type != CallType::event && &context != &caller &&
                                                    &context != in_use_;
        if (action == Action::end_context && is_free) end(context);
      }
      check();
    }).join();
    is_nested_ = false;
  }

  Buffer random_buffer(Context& context) {
    constexpr std::array kinds{Kind::device,         Kind::device,         Kind::device,
                               Kind::device,         Kind::stream_ordered, Kind::stream_ordered,
                               Kind::stream_ordered, Kind::pitched,        Kind::special,
                               Kind::vendor_pool,    Kind::array};
    constexpr std::array scales{4 * KiB, MiB, 4 * MiB, 4 * MiB, 20 * MiB};
    Buffer buffer{&context, kinds[below(kinds.size())], below(streams)};
    const size_t scale = scales[below(scales.size())];
    buffer.bytes = buffer.kind == Kind::pitched || one_in(2) ? scale : 1 + below(scale);
    return buffer;
  }
  static Request request_for(const Buffer& buffer, Obtain obtain) {
    const Shape shape{.width = buffer.kind == Kind::pitched ? buffer.bytes : 0};
    return {buffer.context, buffer.kind, buffer.bytes, obtain, shape, stream_at(buffer.stream).id};
  }

  void allocate(Context& context) {
    Buffer buffer = random_buffer(context);
    const bool tries_fast_path = !one_in(3);
    const Status status = with_host_memory([&] {
      const Status fast = tries_fast_path ? allocate_fast(buffer) : declined;
      if (fast != declined) return ++fast_calls, fast;
      const auto obtain = [&](size_t bytes, AllocResult& made) {
        return device_.allocate(context, buffer.kind, bytes, made.base);
      };
      AllocResult result;
      Request request = request_for(buffer, obtain);
      request.may_spill = pool_.policy.spills && buffer.kind <= Kind::vendor_pool;
      const Status slow = pool_.allocate(request, result);
      buffer.base = result.base;
      return slow;
    });
    ++(status == success ? granted : refused);
    if (status == success) start_using(buffer);
  }

  Status allocate_fast(Buffer& buffer) {
    const Override inside(is_in_fast_path_, true);
    Context& context = *buffer.context;
    const StreamId stream = stream_at(buffer.stream).id;
    const auto call = [&] {
      return device_.allocate(context, buffer.kind, buffer.bytes, buffer.base);
    };
    if (buffer.kind == Kind::vendor_pool) {
      return Pass::allocate<Kind::vendor_pool>({pool_, pool_.vendor_pool, context}, buffer.bytes,
                                               stream, buffer.base, call);
    }
    if (buffer.kind == Kind::device && pool_.is_switched_off()) {
      return Pass::allocate<Kind::device>({pool_, pool_.pass_through, context}, buffer.bytes,
                                          stream, buffer.base, call);
    }
    const CacheRef ref(pool_, pool_.plain, context);
    if (buffer.kind == Kind::device) {
      return expects_waits()
                 ? Fast::allocate<Kind::device>(ref, buffer.bytes, stream, buffer.base)
                 : Fast::allocate<Kind::device, false>(ref, buffer.bytes, stream, buffer.base);
    }
    if (buffer.kind != Kind::stream_ordered) return declined;
    return Fast::allocate<Kind::stream_ordered>(ref, buffer.bytes, stream, buffer.base);
  }

  // As a miss does before it asks the driver.
  void take_cached() {
    pool_.own_cache();
    for (int tries = 0; tries < 8; ++tries) {
      Buffer buffer = random_buffer(contexts_[below(2)]);
      const auto never_asked = [](size_t, AllocResult&) { return not_supported; };
      const Request request = request_for(buffer, never_asked);
      Backend& backend = pool_.backend_for(request);
      {
        const PoolLock lock(pool_);
        Block* block = backend.is_cacheable ? backend.find(request) : nullptr;
        if (block == nullptr) continue;
        buffer.base = backend.serve(*block, request).base;
      }
      start_using(buffer);
      if (one_in(2)) free(live_.size() - 1);
    }
  }

  void start_using(Buffer& fresh) {
    const auto overlaps = [&](const Buffer& other) {
      return fresh.base < other.base + other.bytes && other.base < fresh.base + fresh.bytes;
    };
    expect(std::ranges::none_of(live_, overlaps), "live buffers do not overlap");
    const auto after = device_.allocations.upper_bound(fresh.base);
    expect(after != device_.allocations.begin() &&
               std::prev(after)->second.owner == fresh.context &&
               fresh.base + fresh.bytes <= std::prev(after)->first + std::prev(after)->second.size,
           "a buffer lies in an allocation of its context");
    std::erase_if(freed_, [&](const Buffer& old) {
      return std::ranges::equal(old.last_use, old.context->done, std::less_equal());
    });
    const bool is_ordered =
        fresh.kind == Kind::stream_ordered ||
        (fresh.kind == Kind::vendor_pool && look_up(addresses_, fresh.base).is_spilled());
    for (const Buffer& old : freed_) {
      const bool is_in_order = is_ordered && old.is_freed_in_order && old.stream == fresh.stream;
      expect(is_in_order || !overlaps(old), "memory is reused only once its work is done");
    }
    fresh.last_use[fresh.stream] = ++fresh.context->queued[fresh.stream];
    live_.push_back(fresh);
  }

  void use_on_other_stream() {
    if (live_.empty()) return;
    Buffer& buffer = live_[below(live_.size())];
    const size_t stream = below(streams);
    if (!is_poolable(buffer.kind)) return;
    const Status status = with_host_memory([&] {
      add_stream_use(look_up(addresses_, buffer.base), *buffer.context, stream_at(stream));
      return success;
    });
    if (status != success) return;
    buffer.is_used_elsewhere = true;
    buffer.last_use[stream] = ++buffer.context->queued[stream];
  }

  void free() {
    if (!live_.empty()) free(below(live_.size()));
  }

  void free(size_t index) {
    // The interrupted thread may hold the lock of those streams' uses.
    if (is_nested_ && live_[index].is_used_elsewhere) return;
    Buffer buffer = live_[index];
    live_.erase(live_.begin() + static_cast<ptrdiff_t>(index));
    if (!is_nested_) in_use_ = buffer.context;
    // More work since the allocation, so that one stream's frees need their events in any order.
    buffer.last_use[buffer.stream] = ++buffer.context->queued[buffer.stream];
    const bool is_on_stream = buffer.kind == Kind::vendor_pool ||
                              (buffer.kind == Kind::stream_ordered ? !one_in(4) : one_in(8));
    buffer.is_freed_in_order = is_on_stream && !buffer.is_used_elsewhere;
    freed_.push_back(buffer);
    const Stream stream = stream_at(buffer.stream);
    const uint32_t generation = buffer.context->generation();
    const bool tries_fast_path = !one_in(3);
    const Status status = with_host_memory([&] {
      const Status fast =
          tries_fast_path ? free_fast(buffer, is_on_stream ? &stream : nullptr) : declined;
      if (fast != declined && fast != wait_failed) return ++fast_calls, fast;
      if (buffer.context->generation() != generation) return success;
      return free_slowly(
          buffer, {.stream = is_on_stream ? &stream : nullptr, .wait_failed = fast == wait_failed});
    });
    if (status == success || buffer.context->generation() != generation) return;
    expect(status == injected_failure, "a free needs no host memory");
    std::erase_if(freed_, [&](const Buffer& old) {
      return old.base == buffer.base && old.last_use == buffer.last_use;
    });
    live_.push_back(buffer);
  }

  Status free_fast(const Buffer& buffer, const Stream* stream) {
    const Override inside(is_in_fast_path_, true);
    Block* block = as_block(addresses_.likely_at(buffer.base));
    if (block == nullptr) return declined;
    const auto call = [&] { return buffer.context->evict(buffer.base, buffer.kind); };
    if (block->has(uncached)) {
      return stream != nullptr ? Pass::free<Kind::vendor_pool>(*block, buffer.base, call)
                               : Pass::free<Kind::device>(*block, buffer.base, call);
    }
    // At times another context is current, whose wait would not do.
    Api::current = one_in(8) ? &contexts_[below(2)] : buffer.context;
    if (stream != nullptr)
      return Fast::free_on_stream(*block, buffer.base, Api::current->id, *stream);
    return expects_waits() ? Fast::free(*block, buffer.base, Api::current->id)
                           : Fast::free<false>(*block, buffer.base, Api::current->id);
  }
  // As does a thread that has yet to allocate.
  bool expects_waits() { return pool_.policy.free_waits || one_in(4); }

  Status free_slowly(const Buffer& buffer, FreeCall call) {
    const auto claim_it = [&] {
      return is_known_by_handle(buffer.kind) ? claim_handle(pool_, buffer.kind, buffer.base)
                                             : claim(addresses_, buffer.base, false);
    };
    const BlockInfo block = claim_it();
    expect(block.is_live && block.requested == buffer.bytes, "a live buffer can be claimed");
    expect(!claim_it().is_live, "it cannot be claimed twice");
    if (!block.is_live) return success;
    return free_claimed(block, buffer.base, call,
                        [&](Address base) { return buffer.context->evict(base, buffer.kind); });
  }

  void query() {
    expect(!look_up(addresses_, GiB - 1), "a foreign address is unknown");
    if (live_.empty()) return;
    const Buffer& buffer = live_[below(live_.size())];
    const BlockInfo found = look_up(addresses_, buffer.base + below(buffer.bytes));
    expect(is_known_by_handle(buffer.kind) ? !found : found.is_live && found.base == buffer.base,
           "an interior address finds its buffer, and a handle none");
  }

  void toggle_capture() {
    is_capturing_ ? CaptureGate::end_capture() : CaptureGate::begin_capture();
    is_capturing_ = !is_capturing_;
    began_in_capture_ = false;
    for (Pool* pool : pools()) pool->renew_quotas();
  }

  void reclaim() {
    const size_t way = below(4);
    const StreamScope scope{contexts_.data(), stream_at(below(streams)).id};
    Pool& pool = any_pool();
    with_host_memory([&] {
      if (way == 0) release(pool);
      if (way == 1) release(pool, scope);
      if (way == 2) decay_at_once(pool, [] { return true; });
      if (way == 3) reclaim_for_group(pool, nullptr, 1);
      return success;
    });
  }

  void end(Context& context) {
    const Pool::ContextEnding fast_path_closed(pool_);
    const ContextLock::Ending ending(context.lock);
    context.destroy();
    for (Pool* pool : pools()) forget_context(*pool, context);
    std::erase_if(live_, [&](const Buffer& buffer) { return buffer.context == &context; });
  }

  void finish() {
    trouble_ = {};
    if (is_capturing_) toggle_capture();
    while (!live_.empty() && wrong_.empty()) free();
    for (Pool* pool : pools()) release(*pool);
    pool_.vendor_pool.read(contexts_[0]);
    check();
    expect(device_.held + device_.on_host == 0 && pool_.account.ledger.reserved() == 0,
           "all goes back in the end");
  }

  static inline const DeviceIdentity identity_{"cuda", 0, "GPU-0", "fake", Device::total};
  static inline const DeviceIdentity host_{"cuda", DeviceIdentity::pinned_host, {}, {}, GiB};
  static inline Nanoseconds time_ = second;

  Trouble trouble_;
  std::mt19937_64 random_;
  Device device_;
  std::array<ContextLock, 2> locks_;  // as if on two devices, which pinned memory can be
  std::array<Context, 2> contexts_{{{device_, locks_[0], 1}, {device_, locks_[1], 2}}};
  ScopedAddressMap addresses_;
  Pool pool_;
  Pool spill_pool_;
  const std::array<Pool*, 2> pools_{&pool_, &spill_pool_};
  std::vector<Buffer> live_;
  std::vector<Buffer> freed_;  // whose work may not be done
  std::string wrong_;
  const Context* in_use_ = nullptr;  // by the step that is under way
  bool is_in_fast_path_ = false;
  bool is_capturing_ = false;
  bool began_in_capture_ = false;  // the step that is under way
  bool is_nested_ = false;
};

}  // namespace vramshim::fake
