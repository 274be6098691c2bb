#include "shim/core/query.h"

#include <cstring>

#include "base/log.h"
#include "pool/figures.h"
#include "shim/core/limits.h"
#include "shim/core/process.h"
#include "shim/core/user_cap.h"
#include "tracker/trace/writer.h"

namespace vramshim {
namespace {

Status call_on_live(const BlockInfo& block, Address address, CallOn vendor_call) {
  return vendor_call(block.must_seem_unknown() ? unknown_address() : address);
}

}  // namespace

void PointerQuery::correct_base(void* output) const {
  if (is_pooled() && block_.has(piece) && output != nullptr) {
    std::memcpy(output, &block_.base, sizeof block_.base);
  }
}

void PointerQuery::correct_size(size_t* output) const {
  if (is_pooled() && output != nullptr) *output = block_.requested;
}

uint64_t PointerQuery::buffer_id() const {
  static constinit std::atomic<uint64_t> ids_given = 0;
  uint64_t id = 0;
  annotate(block_, [&](Notes& notes) {
    if (notes.buffer_id == 0)
      notes.buffer_id = block_.context->quirks.first_buffer_id + ids_given++;
    id = notes.buffer_id;
  });
  return id;
}

Status refuse_export_of_spilled(Call leave_error) {
  log(LogLevel::warn,
      "cannot share memory that VRAMSHIM_SPILL has put on the host: allocate what is shared while "
      "the device has room");
  return leave_error();
}

Status export_memory(Vendor& vendor, Address address, CallOn vendor_call, Call leave_error) {
  const BlockInfo block = route->look_up(vendor, address, exported);
  if (block.is_live && block.is_spilled()) return refuse_export_of_spilled(leave_error);
  if (!block.is_live || !block.has(piece)) return call_on_live(block, address, vendor_call);
  log(LogLevel::warn,
      "cannot share a piece of the arena with another process: run without VRAMSHIM_POOL=arena, "
      "VRAMSHIM_RESERVE, VRAMSHIM_GROW and --fast");
  return leave_error();
}

Status set_pointer_attribute(Vendor& vendor, Address address, CallOn vendor_call) {
  return call_on_live(route->look_up(vendor, address, exported), address, vendor_call);
}

void cap_memory_info(Vendor& vendor, size_t* free, size_t* total) {
  if (free != nullptr) trace_free_memory_query();
  DeviceContext* context = vendor.current_context();
  if (context == nullptr) return;
  follow_user_cap();
  explain_cap_of_nothing();
  Pool& pool = context->device.pool;
  if (free != nullptr) *free = free_under_cap(pool, *context, *free);
  if (total != nullptr) *total = std::min(*total, pool.account.ledger.cap());
}

size_t capped_total(Vendor& vendor, int index, size_t real_total) {
  const Knobs& knobs = process::knobs();
  follow_user_cap();
  explain_cap_of_nothing();
  if (const Device* device = vendor.known_device(index)) {
    return std::min(real_total, device->pool.account.ledger.cap());
  }
  // To ask a device's size is not to use it, so this joins no group.
  const bool needs_uuid = !knobs.group.empty() || !knobs.limit.numbering.empty();
  const DeviceIdentity identity = (needs_uuid ? vendor.describe(index) : std::nullopt)
                                      .value_or(DeviceIdentity{{}, index, {}, {}, real_total});
  return std::min(real_total, prospect(knobs, identity, cap_asked_for(knobs.limit, identity)).cap);
}

}  // namespace vramshim
