#include "shim/core/spill.h"

#include "base/host_memory.h"
#include "base/log.h"
#include "base/policy/in_force.h"
#include "pool/capture_gate.h"
#include "shim/core/allocate.h"
#include "shim/core/background.h"
#include "shim/core/process.h"
#include "tracker/stacks/callers.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

struct Claim {
  size_t all = 0;
  size_t in_flight = 0;
};

Claim claim_of(Pool& pool) {
  const PoolLock lock(pool, PoolLock::central);
  const Ledger& ledger = pool.account.ledger;
  return {ledger.reserved() + ledger.in_flight(), ledger.in_flight()};
}

// The knob is for the whole process, which may use both vendors.
Claim claim_of_process() {
  Claim sum;
  for_each_listed_pool([&](Pool& pool, Context*) {
    if (!pool.policy.holds_spills) return;
    const Claim claim = claim_of(pool);
    sum = {sum.all + claim.all, sum.in_flight + claim.in_flight};
  });
  return sum;
}

// A page that is not on the host when a kernel first touches it goes to the device. Other processes
// may be spilling at the same time, so the host is looked at again on the way. Returns its
// shortage.
std::string populate(Address base, size_t bytes) {
  constexpr size_t step = 64 * MiB;
  for (size_t offset = 0; offset < bytes; offset += Block::page) {
    if (offset % step == 0 && offset > 0) {
      if (std::string shortage = host_memory_shortage(bytes - offset); !shortage.empty())
        return shortage;
    }
    *reinterpret_cast<volatile char*>(base + offset) = 0;
  }
  *reinterpret_cast<volatile char*>(base + bytes - 1) = 0;
  return {};
}

std::string why_never_spilled(const Request& request) {
  if (request.is_graph_launch) return "a graph's memory cannot spill";
  if (request.kind == Kind::vendor_pool) return "a pool that has a maximum size cannot spill";
  if (request.kind == Kind::array) return "an array cannot spill";
  if (request.kind != Kind::vmm) return "memory of this kind cannot spill";
  const std::optional<CallingCache> caller = calling_cache();
  return std::string("memory from cuMemCreate or hipMemCreate cannot spill") +
         (caller && caller->is_pytorch ? ", so run PyTorch without expandable_segments" : "");
}

// The vendor's pool belongs to no context. The stream's is the one whose work the block waits for.
DeviceContext* context_for_spill(DeviceContext& owner) {
  if (owner.handle != nullptr) return &owner;
  return last_allocated_in != nullptr && &last_allocated_in->device == &owner.device
             ? last_allocated_in
             : owner.vendor.any_live_context(owner.device);
}

size_t room_for_pinned(Pool& pinned) {
  const PoolLock lock(pinned, PoolLock::central);
  return pinned.account.ledger.most_room(pinned.account.totals().used);
}

void explain_obstacle(const Account& account, const char* obstacle) {
  static constinit std::atomic<bool> explained = false;
  if (explained.exchange(true)) return;
  log(LogLevel::warn, "VRAMSHIM_SPILL has no effect on {}: {}", device_label(account.device),
      obstacle);
}

}  // namespace

std::string remedy_for_full_device(const Pool& of_device) {
  const Account& account = of_device.account;
  return account.totals().spills == 0 ||
                 account.ledger.cap() <= account.device.total_bytes / 100 * 96
             ? ""
             : "add --limit 95% or less, to leave room for what cannot spill";
}

Status Spill::allocate(DeviceContext& owner, const Request& request, AllocResult& result,
                       Refusal& refusal) {
  const Pool& of_device = owner.device.pool;
  const auto refuse = [&](const std::string& cause) {
    if (!of_device.policy.spills) return out_of_memory;
    refusal.cause += (refusal.cause.empty() ? "" : "; ") + cause;
    return out_of_memory;
  };
  // A cap of 0 stands for a mistake in the settings, which is to stop the program.
  if (of_device.account.ledger.cap() == 0) return out_of_memory;
  if (!request.may_spill) {
    if (!of_device.policy.spills) return out_of_memory;
    if (refusal.refuser == Refuser::driver) refusal.remedy = remedy_for_full_device(of_device);
    return refuse(why_never_spilled(request));
  }
  DeviceContext* context = context_for_spill(owner);
  if (context == nullptr) return refuse("cannot spill, as the process has no context there");
  if (!of_device.policy.spills) {
    refusal.remedy = remedy_for(*context, request.bytes);
    return out_of_memory;
  }
  if (const char* obstacle = vendor_.obstacle_to_spilling(owner.device.index)) {
    explain_obstacle(of_device.account, obstacle);
    return out_of_memory;
  }

  std::string cause;
  const auto from_host = [&](size_t bytes, AllocResult& made) {
    made.pitch = round_up(request.shape.width, vendor_.quirks.usual_pitch_step);
    return obtain(*context, request, bytes, made.base, cause);
  };
  Pool& spilled = pool(of_device);
  const Status status = spilled.allocate(spill_request(request, *context, from_host), result);
  if (status == success) {
    context->note_success();
    return status;
  }
  update_pinned_ledger(*context);
  if (status != out_of_memory) return status;
  if (cause.empty()) {
    cause =
        fmt::format("VRAMSHIM_SPILL allows {}, and {} is taken",
                    format_size(spilled.account.ledger.cap()), format_size(claim_of_process().all));
  }
  return refuse("cannot spill, as " + cause);
}

std::string Spill::remedy_for(const DeviceContext& context, size_t bytes) {
  const bool would_spill = logs(LogLevel::warn) && host_memory_shortage(bytes).empty() &&
                           vendor_.obstacle_to_spilling(context.device.index) == nullptr &&
                           (!counts_as_pinned() || bytes <= room_for_pinned(vendor_.pinned_pool()));
  if (!would_spill) return {};
  return fmt::format("VRAMSHIM_SPILL={}GiB or more (--spill) would put it in slower host memory",
                     round_up(bytes, GiB) / GiB);
}

// `cause` stays empty if it is the knob that refuses.
Status Spill::obtain(DeviceContext& context, const Request& request, size_t bytes, Address& base,
                     std::string& cause) {
  cause.clear();
  const Claim claim = claim_of_process();
  if (claim.all > pool_.load()->account.ledger.cap()) return out_of_memory;
  cause = !fits_host_limit(context) ? fmt::format("pinned memory would pass HOST_LIMIT, the {}",
                                                  cap_phrase(vendor_.pinned_pool().account))
                                    : host_memory_shortage(claim.in_flight);
  if (!cause.empty()) return out_of_memory;

  // A capture objects to this just as it would have to the program's own call.
  const auto allocate = [&] { return vendor_.allocate_spilled(context.device.index, bytes, base); };
  const Status status = vendor_.within(context, [&] {
    return request.is_allowed_in_capture() ? vendor_.relaxed(allocate) : allocate();
  });
  if (status != success) {
    if (status != out_of_memory && CaptureGate::capture_is_open()) return status;
    cause = fmt::format("the driver gave no host memory (error {})", status);
    return out_of_memory;
  }
  if (vendor_.quirks.spills_to_pinned) return success;
  try {
    cause = populate(base, bytes);
    if (cause.empty()) return success;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the block must go back
  }
  context.evict(base, request.kind);
  return out_of_memory;
}

Status Spill::free(const BlockInfo& claim, Address address, FreeCall call, CallOn vendor_call) {
  // For the rare free on a stream that cannot be put off. The vendor's own would not take it.
  const auto plain_free = [&](Address given) {
    if (call.stream == nullptr || given != address) return vendor_call(given);
    const Status status = vendor_.wait_for_stream(call.stream->handle);
    return status == success ? claim.context->evict(claim.base, claim.kind) : status;
  };
  const Status status = free_claimed(claim, address, call, plain_free);
  if (status == success) update_pinned_ledger(*claim.context);
  return status;
}

Pool& Spill::pool(const Pool& of_device) {
  const std::lock_guard lock(mutex_);
  if (pool_ != nullptr) return *pool_;
  const size_t usable = usable_host_memory();
  auto* created = new Pool(
      vendor_.addresses, {vendor_.quirks.api, DeviceIdentity::pinned_host, {}, {}, usable},
      process::knobs().spill.value_or(Amount{}).of(usable), spill_policy(of_device.policy));
  list_for_background(*created, nullptr);
  vendor_.add_pool(*created);
  return *(pool_ = created);
}

bool Spill::holds(Address address) const {
  return pool_ != nullptr && look_up(vendor_.addresses, address).is_spilled();
}

bool Spill::counts_as_pinned() const {
  return vendor_.quirks.spills_to_pinned &&
         (process::knobs().host_limit.is_set() || !policy_in_force().host_caps.empty());
}

size_t Spill::pinned_bytes() const {
  Pool* spilled = pool_;
  return spilled != nullptr && counts_as_pinned() ? claim_of(*spilled).all : 0;
}

void Spill::update_pinned_ledger(Context& context) {
  if (counts_as_pinned()) vendor_.pinned_pool().vendor_pool.read(context);
}

// Our reservation is made first, and each pinned miss reads it. So of two that race, one sees both.
bool Spill::fits_host_limit(Context& context) {
  if (!counts_as_pinned()) return true;
  Pool& pinned = vendor_.pinned_pool();
  const auto fits = [&] {
    update_pinned_ledger(context);
    const PoolLock lock(pinned, PoolLock::central);
    return pinned.account.ledger.shortfall(0, false) == 0;
  };
  return fits() || (release(pinned) > 0 && fits());
}

void Spill::forget_stream(StreamScope stream) {
  if (Pool* spilled = pool_) vramshim::forget_stream(*spilled, stream);
}

// Pinned memory outlives the context, but what it stands in for would not have.
void Spill::forget_context(DeviceContext& context) {
  Pool* spilled = pool_;
  if (spilled == nullptr) return;
  std::vector<Address> left;
  if (vendor_.quirks.spills_to_pinned) {
    const PoolLock lock(*spilled);
    spilled->records.for_each([&](const Block& block) {
      if (block.is_held() && block.state != State::claimed && block.block_pool->context == &context)
        left.push_back(block.base);
    });
  }
  vramshim::forget_context(*spilled, context);
  for (const Address base : left) vendor_.free(base, true);
}

}  // namespace vramshim
