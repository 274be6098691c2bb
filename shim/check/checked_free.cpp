#include "shim/check/checked_free.h"

#include "pool/capture_gate.h"

namespace vramshim::check {
namespace {

// To poison more of it would move pages that the program may never have touched.
constexpr size_t most_managed_poisoned = MiB;

}  // namespace

Fault bad_free(const GuardedBlock& block, size_t offset, StackId stack) {
  const bool is_double = block.is_freed && offset == 0;
  return {.type = is_double ? Fault::Type::double_free : Fault::Type::invalid_free,
          .account = &block.core.account(),
          .base = block.base(),
          .bytes = block.bytes,
          .offset = offset,
          .cause = "cannot be freed by this call",
          .allocated_by = block.allocated_by,
          .freed_by = block.is_freed ? std::optional(block.freed_by.load()) : std::nullopt,
          .called_by = stack};
}

Status CheckedFree::run() {
  const CaptureGate::Pass pass;
  Vendor& vendor = block->vendor();
  DeviceContext* context = block->usable_context();
  DeviceContext* of_stream = call.stream != nullptr ? vendor.context_of(*call.stream) : context;
  if (!pass || context == nullptr || of_stream == nullptr || !block->is_reachable || !is_usual()) {
    return pass_on();
  }
  const size_t most = core.kind == Kind::managed ? most_managed_poisoned : quarantine.capacity();
  // Another process may still have an exported block open.
  block->is_kept = may_keep && !core.has(exported) &&
                   (core.kind == Kind::managed ? block->bytes : core.size) <= most;
  const bool is_on_stream =
      call.stream != nullptr && (block->is_ordered || !vendor.quirks.every_free_waits);
  return is_on_stream ? on_stream(*context, *of_stream) : plainly(*context);
}

// Whether the vendor would take it, and we know what it would wait for.
bool CheckedFree::is_usual() const {
  if (block->context.quirks.any_free_takes_any_memory) return true;
  if (call.is_for_pinned != block->is_on_host()) return false;
  return call.stream == nullptr || core.kind <= Kind::vendor_pool;
}

Status CheckedFree::on_stream(DeviceContext& context, DeviceContext& of_stream) {
  const Stream& stream = *call.stream;
  // The program may have named further streams that use it.
  const bool is_shared = core.has(annotated);
  const bool is_in_own_context = &of_stream == &block->context;
  // The stream then has the memory again at once, as it would without us.
  const bool gives_back = is_in_own_context && (!block->is_kept || quarantine.is_backed_up());
  {
    const auto use = of_stream.lock.use();
    if (gives_back && !quarantine.inspector.copy_guard(*block, stream)) {
      warn_of_unread_guard();
    } else {
      if (block->is_kept && !gives_back && !is_shared && &of_stream.device == &context.device) {
        block->is_poisoned =
            of_stream.fill(block->base(), block->bytes, poison, &stream) == success;
      }
      block->fence.add_stream(of_stream, stream.handle);
    }
  }
  block->was_freed_on_stream = true;
  if (gives_back) {
    block->is_kept = false;
    if (block->guard_copy != nullptr) quarantine.admit(block, false, faults);
    const Status status = block->vendor().free_memory(block->base(), call, vendor_call).status;
    registry.remove(*block);
    if (!may_keep) catch_up_with(of_stream, second);
    quarantine.advance(faults);
    return status;
  }
  if (is_in_own_context) block->freed_on = {&of_stream, stream.id};
  if (is_shared) {
    block->fence.add_context(context);
    cover_other_contexts(context, OtherContexts::fenced);
  }
  return admit(context, false);
}

Status CheckedFree::plainly(DeviceContext& context) {
  const bool waits = context.quirks.every_free_waits || !block->is_ordered;
  if (!waits || context.wait_may_end_early()) block->fence.add_context(context);
  if (waits && context.wait() != success) return pass_on();
  cover_other_contexts(context, core.has(annotated) && !block->is_on_host()
                                    ? OtherContexts::fenced
                                    : context.other_contexts_rule(core.kind));
  if (waits && (block->is_kept ? quarantine.is_backed_up() : !block->is_ordered)) {
    return pass_on(block->fence.poll());
  }
  block->was_freed_on_stream = block->is_ordered;
  return admit(context, waits);
}

void CheckedFree::cover_other_contexts(DeviceContext& context, OtherContexts rule) {
  if (rule == OtherContexts::ignored) return;
  context.all_others([&](Context& other) {
    if (rule == OtherContexts::awaited) return other.wait(), true;
    return block->fence.add_context(other), true;
  });
}

Status CheckedFree::admit(DeviceContext& context, bool has_waited) {
  quarantine.admit(block, has_waited, faults);
  if (!may_keep) quarantine.drain(&any_block, second, nullptr, faults);
  context.note_success();
  return success;
}

// The core gets the program's own call.
Status CheckedFree::pass_on(bool is_idle) {
  block->fence.clear();
  quarantine.read_guard(block, faults);
  call.is_idle = is_idle;
  const auto [status, is_bad] = block->vendor().free_memory(block->base(), call, vendor_call);
  if (!block->is_current()) {
    registry.remove(*block);
    return status;
  }
  registry.cancel_free(*block);
  if (is_bad) faults.push_back(bad_free(*block, 0, block->freed_by));
  return status;
}

}  // namespace vramshim::check
