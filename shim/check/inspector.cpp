#include "shim/check/inspector.h"

#include <cstring>
#include <random>

#include "base/log.h"

namespace vramshim::check {
namespace {

// Each block's guard begins at another place in the pattern. Or a copy that is too long for two
// blocks would put one's guard over the other's, and change nothing.
constexpr size_t pattern_starts = 4093;
constexpr size_t pattern_bytes = 4 * KiB + longest_guard;
constexpr size_t most_read = compared_whole + longest_guard;
constexpr size_t staging_bytes = 2 * MiB;
constexpr size_t slot_bytes = least_guard;
constexpr size_t slots_start = staging_bytes - 2048 * slot_bytes;
constexpr size_t bytes_shown = 16;

// No byte is 0, the poison, or the same as the one before it.
const std::array<uint8_t, pattern_bytes>& pattern() {
  static const auto made = [] {
    std::array<uint8_t, pattern_bytes> bytes{};
    std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same in every run
    unsigned value = 0;
    for (uint8_t& byte : bytes) {
      value = (value + 1 + random() % 253) % 254;
      byte = 1 + value;
    }
    return bytes;
  }();
  return made;
}

size_t pattern_start(const GuardedBlock& block) { return block.number * 16 % pattern_starts; }

uint8_t* host_pointer(Address address) { return reinterpret_cast<uint8_t*>(address); }

struct Range {
  size_t offset = 0;
  size_t bytes = 0;
};

using Ranges = std::array<Range, 2>;

Ranges ranges_of(const Inspection& inspection) {
  const GuardedBlock& block = *inspection.block;
  const size_t guard = block.was_overrun ? 0 : block.guard;
  if (block.guard_copy != nullptr) return {{{block.bytes, std::min(guard, slot_bytes)}}};
  if (inspection.step != Inspection::Step::poison) return {{{block.bytes, guard}}};
  if (!block.is_poisoned || block.was_written_after_free) return {};
  if (block.bytes <= compared_whole) return {{{0, block.bytes + guard}}};
  constexpr size_t half = compared_whole / 2;
  return {{{0, half}, {block.bytes - half, half + guard}}};
}

// `seen` holds the range's bytes.
void compare(const GuardedBlock& block, Range range, const uint8_t* seen, Fault& fault) {
  const size_t in_block = std::min(range.bytes, minus_or_zero(block.bytes, range.offset));
  const uint8_t* guard = &pattern()[pattern_start(block)];
  const bool is_poison =
      in_block == 0 || (seen[0] == poison && std::memcmp(seen, seen + 1, in_block - 1) == 0);
  if (is_poison && std::memcmp(seen + in_block, guard, range.bytes - in_block) == 0) return;

  size_t end_of_shown = 0;
  const bool is_first = fault.count == 0;
  for (size_t at = 0; at < range.bytes; ++at) {
    if (seen[at] == (at < in_block ? poison : guard[at - in_block])) continue;
    if (fault.count++ == 0) fault.offset = range.offset + at;
    if (range.offset + at < fault.offset + bytes_shown) end_of_shown = at + 1;
  }
  if (is_first && fault.count > 0) {
    fault.written.assign(seen + (fault.offset - range.offset), seen + end_of_shown);
  }
}

// Its ranges are fixed when it is queued: an earlier look at the same block may yet find a fault,
// which changes what a later one would read.
struct Reading : Inspection {
  explicit Reading(const Inspection& inspection) : Inspection(inspection) {}

  Ranges ranges = ranges_of(*this);
  size_t bytes = ranges[0].bytes + ranges[1].bytes;
};

// `staged` holds the ranges one after the other, unless the block is on the host.
void judge(const Reading& inspection, const uint8_t* staged, std::optional<StackId> asked_by,
           std::vector<Fault>& faults) {
  GuardedBlock& block = *inspection.block;
  const bool is_guard = inspection.step != Inspection::Step::poison;
  Fault fault{.type = is_guard ? Fault::Type::overrun : Fault::Type::write_after_free};
  for (const auto [offset, bytes] : inspection.ranges) {
    if (bytes == 0) continue;
    const size_t unjudged =
        block.was_overrun ? std::min(bytes, minus_or_zero(block.bytes, offset)) : bytes;
    compare(block, {offset, unjudged},
            block.is_on_host() ? host_pointer(block.base() + offset) : staged, fault);
    if (!block.is_on_host()) staged += bytes;
  }
  const Nanoseconds whole_at = std::exchange(block.whole_at, now());
  fault.whole_by =
      std::exchange(block.whole_by, is_guard && block.is_freed ? std::nullopt : asked_by);
  if (fault.count == 0) return;
  (is_guard ? block.was_overrun : block.was_written_after_free) = true;
  fault.account = &block.core.account();
  fault.base = block.base();
  fault.bytes = block.bytes;
  fault.allocated_by = block.allocated_by;
  if (block.is_freed) fault.freed_by = block.freed_by;
  fault.whole_before = block.whole_at - whole_at;
  faults.push_back(std::move(fault));
}

// Returns where its bytes end.
uint8_t* queue_inspection(const Reading& inspection, uint8_t* staged, void* stream,
                          Status& status) {
  GuardedBlock& block = *inspection.block;
  for (const auto [offset, bytes] : inspection.ranges) {
    if (bytes > 0 && status == success) {
      status = block.vendor().copy(reinterpret_cast<Address>(staged), block.base() + offset, bytes,
                                   stream);
    }
    staged += bytes;
  }
  if (inspection.step == Inspection::Step::guard_then_poison && status == success) {
    block.is_poisoned = block.vendor().fill(block.base(), block.bytes, poison, stream) == success;
  }
  return staged;
}

[[gnu::cold]] void warn_of_failure(Status status) {
  static constinit std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  log(LogLevel::warn, "some blocks are not checked: a copy of ours failed with error {}", status);
}

}  // namespace

uint8_t* Inspector::staging_of(DeviceContext& context) {
  Vendor& vendor = context.vendor;
  const Lock lock(mutex_);
  Staging& staging = staging_[&context];
  if (staging.generation != context.generation() && !vendor.quirks.outlives_context(Kind::pinned)) {
    staging = {nullptr, context.generation()};
  }
  if (staging.memory != nullptr) return staging.memory;
  Address base = 0;
  const Status status = vendor.within(context, [&] {
    return vendor.relaxed([&] { return vendor.allocate_pinned(staging_bytes, base); });
  });
  if (status != success) return warn_of_failure(status), nullptr;
  std::ranges::copy(pattern(), host_pointer(base));
  for (size_t at = slots_start; at < staging_bytes; at += slot_bytes) {
    staging.free_slots.push_back(host_pointer(base + at));
  }
  return staging.memory = host_pointer(base);
}

bool Inspector::prepare(const GuardedBlock& block, bool poisons, const Stream* stream) {
  if (block.is_on_host()) {
    if (poisons) std::memset(host_pointer(block.base()), poison, block.bytes);
    std::memcpy(host_pointer(block.base() + block.bytes), &pattern()[pattern_start(block)],
                block.guard);
    return true;
  }
  if (!poisons && block.guard == 0) return true;
  DeviceContext& context = block.context;
  Vendor& vendor = context.vendor;
  const auto use = context.lock.use();
  const uint8_t* staging = staging_of(context);
  if (staging == nullptr) return false;
  const auto write = [&](void* handle) {
    const Status status =
        poisons ? vendor.fill(block.base(), block.bytes, poison, handle) : success;
    if (status != success || block.guard == 0) return status;
    return vendor.copy(block.base() + block.bytes,
                       reinterpret_cast<Address>(staging + pattern_start(block)), block.guard,
                       handle);
  };
  const Status status = stream == nullptr
                            ? context.run_on_private_stream(write)
                            : vendor.within(context, [&] { return write(stream->handle); });
  if (status != success) warn_of_failure(status);
  return status == success;
}

bool Inspector::copy_guard(GuardedBlock& block, const Stream& stream) {
  DeviceContext& context = block.context;
  if (staging_of(context) == nullptr) return false;
  const Lock lock(mutex_);
  std::vector<uint8_t*>& slots = staging_[&context].free_slots;
  const auto copy = [&] {
    return context.vendor.copy(reinterpret_cast<Address>(slots.back()), block.base() + block.bytes,
                               std::min(block.guard, slot_bytes), stream.handle);
  };
  if (slots.empty() || context.vendor.within(context, copy) != success) return false;
  block.guard_copy = slots.back();
  block.generation = context.generation();
  slots.pop_back();
  return true;
}

void Inspector::judge_guard_copy(const Inspection& inspection, std::vector<Fault>& faults) {
  const GuardedBlock& block = *inspection.block;
  if (block.generation != block.context.generation()) return;
  judge(Reading(inspection), block.guard_copy, std::nullopt, faults);
  const Lock lock(mutex_);
  staging_[&block.context].free_slots.push_back(block.guard_copy);
}

void Inspector::run(std::span<const Inspection> inspections, std::optional<StackId> asked_by,
                    std::vector<Fault>& faults) {
  static_assert(pattern_bytes + most_read <= slots_start);
  if (inspections.empty()) return;
  const auto use = inspections.front().block->context.lock.use();
  std::vector<Reading> batch;
  DeviceContext* context = nullptr;
  size_t bytes = 0;

  // All its copies and fills share one wait.
  const auto flush = [&] {
    uint8_t* const staging = batch.empty() ? nullptr : staging_of(*context);
    const Status status =
        staging == nullptr ? not_supported : context->run_on_private_stream([&](void* stream) {
          Status queued = success;
          uint8_t* to = staging + pattern_bytes;
          for (const Reading& each : batch) to = queue_inspection(each, to, stream, queued);
          return queued;
        });
    for (size_t at = pattern_bytes; const Reading& each : batch) {
      if (status == success) judge(each, staging + at, asked_by, faults);
      at += each.bytes;
    }
    if (staging != nullptr && status != success) warn_of_failure(status);
    batch.clear();
    bytes = 0;
  };

  for (const Inspection& inspection : inspections) {
    GuardedBlock& block = *inspection.block;
    if (block.guard_copy != nullptr) judge_guard_copy(inspection, faults);
    if (block.guard_copy != nullptr || !block.is_reachable || !block.is_current()) continue;
    const bool poisons = inspection.step == Inspection::Step::guard_then_poison;
    const Reading reading(inspection);
    if (block.is_on_host()) {
      judge(reading, nullptr, asked_by, faults);
      if (poisons) std::memset(host_pointer(block.base()), poison, block.bytes);
      block.is_poisoned |= poisons;
      continue;
    }
    DeviceContext* own = block.usable_context();
    if (own == nullptr || (reading.bytes == 0 && !poisons)) continue;
    if (own != context || pattern_bytes + bytes + reading.bytes > slots_start) flush();
    context = own;
    bytes += reading.bytes;
    batch.push_back(reading);
  }
  flush();
}

}  // namespace vramshim::check
