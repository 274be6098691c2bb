// The checker, as a layer around the core. It asks for each block with a guard behind it, and holds
// a freed one in quarantine before the core hears of the free.
#include <unistd.h>

#include "base/loader.h"
#include "base/log.h"
#include "base/wording.h"
#include "pool/capture_gate.h"
#include "pool/figures.h"
#include "shim/check/checked_free.h"
#include "shim/check/leaks.h"
#include "shim/core/hook.h"
#include "shim/core/route.h"
#include "tracker/stacks/callers.h"

namespace vramshim::check {
namespace {

// Work that is still running by then may never end.
constexpr Nanoseconds patience_at_end = 2 * second;

// It takes all that the device would round up to anyway, where that is little.
size_t guard_for(const Vendor& vendor, Kind kind, size_t bytes) {
  if (kind != Kind::managed) {
    return round_up(bytes + least_guard, vendor.quirks.rounding.small_step) - bytes;
  }
  // On a page of its own, it would have a place of its own.
  const size_t rest_of_page = round_up(bytes, Allocation::page) - bytes;
  return rest_of_page >= least_guard ? least_guard : 0;
}

bool can_guard(const DeviceContext* context, Kind kind, size_t bytes) {
  if (context == nullptr || is_known_by_handle(kind)) return false;
  if (kind == Kind::managed && !process::knobs().count_managed) return false;
  return bytes <= SIZE_MAX / 2;
}

// Every call of PyTorch's is then one that a capture forbids.
void explain_failure_in_capture() {
  static constinit std::atomic<bool> explained = false;
  if (pytorch_has_its_cache_on() || !is_file_loaded("libc10_") || explained.exchange(true)) {
    return;
  }
  log(LogLevel::warn,
      "PyTorch cannot capture a graph while its cache is off: give `vramshim check` the flag "
      "--keep-caches");
}

// The stream that this thread is allocating on, for as long as this lives.
struct AskingStream {
  static inline constinit thread_local const StreamScope* current = nullptr;
  const StreamScope scope;

  explicit AskingStream(StreamScope stream) : scope(stream) { current = &scope; }
  AskingStream(const AskingStream&) = delete;
  ~AskingStream() { current = nullptr; }
};

class Checker final : public Route {
 public:
  Status allocate(Vendor& vendor, const AllocArgs& args, AllocResult& result,
                  Obtain vendor_call) override {
    DeviceContext* context = vendor.current_context();
    if (!can_guard(context, args.kind, args.bytes)) {
      return Route::allocate(vendor, args, result, vendor_call);
    }
    AllocArgs padded = args;
    padded.bytes += guard_for(vendor, args.kind, args.bytes);
    const Status status = Route::allocate(vendor, padded, result, vendor_call);
    return conclude(status, *context, args, result, nullptr);
  }

  // The guard begins after the last row, in a further one.
  Status allocate_pitched(Vendor& vendor, const AllocArgs& args, AllocResult& result,
                          ObtainRows vendor_call) override {
    DeviceContext* context = vendor.current_context();
    if (!can_guard(context, args.kind, args.bytes)) {
      return Route::allocate_pitched(vendor, args, result, vendor_call);
    }
    const auto [flags, width, height, depth] = args.shape;
    AllocArgs padded = pitched_args(vendor, width, height + 1, depth);
    padded.shape.flags = flags;
    const Status status = Route::allocate_pitched(vendor, padded, result, vendor_call);
    const size_t bytes = status == success ? result.pitch * height * depth : args.bytes;
    return conclude(status, *context, {args.kind, bytes}, result, nullptr);
  }

  Status allocate_on_stream(Vendor& vendor, const StreamAllocArgs& args, AllocResult& result,
                            Obtain vendor_call) override {
    DeviceContext* context = vendor.context_of(args.stream);
    if (!can_guard(context, Kind::vendor_pool, args.bytes) ||
        (CaptureGate::capture_is_open() && vendor.is_capturing(args.stream))) {
      return Route::allocate_on_stream(vendor, args, result, vendor_call);
    }
    StreamAllocArgs padded = args;
    padded.bytes += guard_for(vendor, Kind::vendor_pool, args.bytes);
    const AskingStream asking({context, args.stream.id});
    const Status status = Route::allocate_on_stream(vendor, padded, result, vendor_call);
    return conclude(status, *context, {Kind::vendor_pool, args.bytes}, result, &args.stream);
  }

  Status free(Vendor& vendor, Address address, FreeCall call, CallOn vendor_call) override {
    if (address == 0) return vendor_call(address);
    process::before_allocation();  // which starts the stacks
    const StackId stack = capture_stack();
    const BlockInfo core = Route::look_up(vendor, address, 0);
    const BlockRef block = registry_.find(core);
    if (block == nullptr) {
      const auto [status, is_bad] = vendor.free_memory(address, call, vendor_call);
      if (is_bad) reporter_.report(stray_free(address, stack));
      return status;
    }

    const size_t offset = address - block->base();
    const bool is_taken =
        offset == 0 || (offset < block->bytes && vendor.quirks.interior_pointer_frees);
    if (offset > 0) reporter_.report(bad_free(*block, offset, stack));
    if (!is_taken || !registry_.begin_free(*block, stack)) {
      if (offset == 0) reporter_.report(bad_free(*block, offset, stack));
      return vendor_call(unknown_address());
    }

    std::vector<Fault> faults;
    Quarantine& quarantine = quarantine_of(block->context.device);
    const Status status =
        CheckedFree{block, core, call, vendor_call, quarantine, registry_, faults, !is_closed_}
            .run();
    report(faults);
    return status;
  }

  BlockInfo look_up(Vendor& vendor, Address address, uint8_t traits) override {
    BlockInfo info = Route::look_up(vendor, address, traits);
    if (const BlockRef block = registry_.find(info)) {
      info.requested = block->bytes;
      info.is_live &= !block->is_freed && address - info.base < block->bytes;
      info.traits &= ~uncached;  // so that the vendor's answers are corrected
    }
    return info;
  }

  bool release_withheld(Pool& pool, Nanoseconds patience) override {
    std::vector<Fault> faults;
    bool released = false;
    const auto is_wanted = [&](const GuardedBlock& block) { return &block.core.pool() == &pool; };
    for (Quarantine* each : quarantines()) {
      released |= each->drain(is_wanted, released ? 0 : patience, AskingStream::current, faults);
    }
    report(faults);
    return released;
  }

  void before_context_ends(FunctionRef<DeviceContext*()> find) override {
    const DeviceContext* ending = find();
    if (ending == nullptr) return;
    Quarantine& quarantine = quarantine_of(ending->device);
    std::vector<Fault> faults;
    examine(quarantine, ending, patience_at_end, faults);
    quarantine.drain(&any_block, 0, nullptr, faults);
    report(faults);
  }

  void before_stream_ends(StreamScope stream) override {
    quarantine_of(static_cast<DeviceContext*>(stream.context)->device).forget_stream(stream);
  }

  // A trim or a destruction must find there all that the program has freed.
  void before_vendor_pool_shrinks() override {
    const auto is_wanted = [](const GuardedBlock& block) { return block.is_ordered; };
    std::vector<Fault> faults;
    for (Quarantine* each : quarantines()) each->drain(is_wanted, 0, nullptr, faults);
    report(faults);
  }

  void note_rejected_handle(Address handle) override {
    process::before_allocation();
    reporter_.report({.type = Fault::Type::invalid_free,
                      .base = handle,
                      .cause = "is no array that this call can free",
                      .called_by = capture_stack()});
  }

  std::optional<size_t> examine(Nanoseconds patience) override {
    std::vector<Fault> faults;
    for (Quarantine* each : quarantines()) examine(*each, nullptr, patience, faults);
    return report(faults);
  }

  void finish(Accounts accounts) override {
    if (process::knobs().check != Check::with_leaks) return;
    for (const Account* account : accounts) report_leaks(*account, registry_, reporter_);
  }

  std::string summary_end(Accounts accounts, bool at_exit) override {
    if (at_exit && process::knobs().stats == StatsTarget::off) return {};
    std::string text;
    for (const Account* account : accounts) {
      const Costs costs = registry_.costs(*account);
      text += message_line(fmt::format(
          "on {}, guards held at most {} and the quarantine {}", device_label(account->device),
          format_size(costs.peak_guards), format_size(costs.peak_quarantined)));
    }
    return at_exit ? text : text + Route::summary_end(accounts, at_exit);
  }

 private:
  Quarantine& quarantine_of(Device& device) {
    const Lock lock(mutex_);
    return quarantines_.try_emplace(&device, device, registry_).first->second;
  }

  std::vector<Quarantine*> quarantines() {
    const Lock lock(mutex_);
    std::vector<Quarantine*> all;
    all.reserve(quarantines_.size());
    for (auto& [device, quarantine] : quarantines_) all.push_back(&quarantine);
    return all;
  }

  size_t report(const std::vector<Fault>& faults) {
    return std::ranges::count_if(faults, [&](const Fault& each) { return reporter_.report(each); });
  }

  // `asked` is what the program asked for.
  Status conclude(Status status, DeviceContext& context, const AllocArgs& asked,
                  AllocResult& result, const Stream* stream) try {
    if (status == success) guard(context, asked.bytes, result.base, stream);
    if (status == out_of_memory) explain_refusal(context, asked);
    if (status != success && CaptureGate::capture_is_open()) explain_failure_in_capture();
    return status;
  } catch (const std::bad_alloc&) {
    return status;  // the block is then the core's alone
  }

  void guard(DeviceContext& context, size_t bytes, Address base, const Stream* stream) {
    const BlockInfo core = Route::look_up(context.vendor, base, 0);
    if (!core.is_live) return;
    const Pool& pool = core.pool();
    const auto charge = [&](size_t size) { return pool.charge_for(core.kind, size); };
    const bool has_stack = !stack_numbered(core.stack).frames.empty();
    const BlockRef block(new GuardedBlock{
        .context = context,
        .core = core,
        .bytes = bytes,
        .guard = std::min(core.requested - bytes, longest_guard),
        .guard_cost = charge(core.requested) - charge(bytes),
        .number = registry_.next_number(),
        .allocated_by = has_stack ? core.stack : capture_stack(),
        .is_ordered = stream != nullptr,
        // A pool that the program names may be one that this device cannot touch.
        .is_reachable = stream == nullptr || (&core.account() == context.device_account() &&
                                              core.kind <= Kind::vendor_pool),
        .whole_at = now()});
    Quarantine& quarantine = quarantine_of(context.device);
    const bool poisons = process::knobs().fill == Fill::none && core.kind != Kind::managed;
    block->is_reachable =
        block->is_reachable && quarantine.inspector.prepare(*block, poisons, stream);
    if (stream != nullptr && block->is_reachable) {
      const CaptureGate::Pass pass;
      const auto use = context.lock.use();
      pass ? block->guard_written.add_stream(context, stream->handle)
           : block->guard_written.add_mark(context);
    }
    registry_.add(block);
    examine_at_exit();

    std::vector<Fault> faults;
    quarantine.advance(faults);
    report(faults);
  }

  void explain_refusal(DeviceContext& context, const AllocArgs& asked) {
    if (has_blamed_guards_) return;
    Vendor& vendor = context.vendor;
    const bool is_pinned = is_host_memory(asked.kind);
    Pool& pool = is_pinned ? vendor.pinned_pool() : context.device.pool;
    registry_.sweep();
    const size_t guards = registry_.costs(pool.account).guards;
    const size_t room =
        is_pinned ? pool.account.ledger.reported_room(pool.account.totals().cached)
                  : free_under_cap(pool, context, context.memory().value_or(DeviceMemory{}).free);
    if (pool.charge_for(asked.kind, asked.bytes) <= plus_or_max(room, guards) &&
        !has_blamed_guards_.exchange(true)) {
      log(LogLevel::warn,
          "the guards of the check caused this refusal: without them {} would fit. The live "
          "blocks' "
          "guards hold {}",
          format_size(asked.bytes), format_size(guards));
    }
    vendor.leave_out_of_memory_error();
  }

  // Registered after the vendor's own handler, and so run before it. Later frees find the
  // quarantine closed.
  void examine_at_exit() {
    static constinit Checker* checker = nullptr;
    if (has_exit_handler_ || has_exit_handler_.exchange(true)) return;
    checker = this;
    Reporter::announce_process();
    std::atexit([] {
      if (!process::is_active || ReentrancyGuard::already()) return;
      guarded_inside(success, [] { return checker->close(), success; });
    });
  }

  void close() {
    is_closed_ = true;
    std::vector<Fault> faults;
    for (Quarantine* each : quarantines()) {
      examine(*each, nullptr, patience_at_end, faults);
      each->drain(&any_block, 0, nullptr, faults);
    }
    report(faults);
  }

  // With `only`, no other context is waited for.
  void examine(Quarantine& quarantine, const DeviceContext* only, Nanoseconds patience,
               std::vector<Fault>& faults) {
    registry_.sweep();
    Device& device = quarantine.device;
    std::vector<BlockRef> live = registry_.live_blocks(device);
    device.lasting.vendor.find_live_context([&](DeviceContext& context) {
      if (&context.device == &device && (only == nullptr || only == &context)) {
        catch_up_with(context, patience);
      }
      return false;
    });
    const size_t left_out = quarantine.examine(live, capture_stack(), faults);
    if (left_out > 0 && only == nullptr) {
      log(LogLevel::warn, "{} on {} could not be checked: their streams are busy or capturing",
          counted(left_out, "block"), device_label(device.pool.account.device));
    }
  }

  // For an address that is in none of our blocks now.
  Fault stray_free(Address address, StackId stack) {
    registry_.sweep();
    const std::optional<FormerBlock> former = registry_.former_block_at(address);
    if (!former) {
      return {.type = Fault::Type::invalid_free,
              .base = address,
              .cause = "is no allocation that this call can free",
              .called_by = stack};
    }
    const bool is_double = former->freed_by && address == former->base;
    return {.type = is_double ? Fault::Type::double_free : Fault::Type::invalid_free,
            .account = former->account,
            .base = former->base,
            .bytes = former->bytes,
            .offset = address - former->base,
            .cause = "has gone with its context",
            .allocated_by = former->allocated_by,
            .freed_by = former->freed_by,
            .called_by = stack};
  }

  Registry registry_;
  Reporter reporter_;
  Mutex mutex_;  // only memory is allocated under it
  std::map<const Device*, Quarantine> quarantines_ GUARDED_BY(mutex_);
  std::atomic<bool> has_exit_handler_ = false;
  std::atomic<bool> is_closed_ = false;
  std::atomic<bool> has_blamed_guards_ = false;
};

}  // namespace
}  // namespace vramshim::check

vramshim::Route* vramshim::make_checker() { return new check::Checker; }
