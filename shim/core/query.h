// Answers about pointers and device sizes, as if the pool were not there and the cap were the
// device.
#pragma once

#include "shim/core/route.h"

namespace vramshim {

// Both vendors number these attributes alike.
enum PointerAttribute {
  attribute_buffer_id = 7,
  attribute_range_start = 11,
  attribute_range_size = 12,
};

class PointerQuery {
 public:
  PointerQuery(Vendor& vendor, Address address)
      : address_(address), block_(route->look_up(vendor, address, 0)) {}

  // What to ask the vendor about.
  Address address() const { return block_.must_seem_unknown() ? unknown_address() : address_; }

  // Whether the vendor's answer describes our block and not the program's allocation.
  bool is_pooled() const { return block_.is_live && !block_.has(uncached); }

  // Each corrects one output of a successful call. Null outputs are left alone.
  void correct_base(void* output) const;
  void correct_size(size_t* output) const;

  // `Number` is how wide the vendor makes sizes and IDs.
  template <class Number>
  void correct_attribute(int attribute, void* output) const {
    if (!is_pooled() || output == nullptr) return;
    if (attribute == attribute_range_start) correct_base(output);
    if (attribute == attribute_range_size) *static_cast<Number*>(output) = block_.requested;
    if (attribute == attribute_buffer_id) *static_cast<Number*>(output) = buffer_id();
  }

 private:
  uint64_t buffer_id() const;

  Address address_;
  BlockInfo block_;
};

// For IPC and dma-buf. Others may now hold the memory, so it is never reused.
Status export_memory(Vendor& vendor, Address address, CallOn vendor_call, Call leave_error);
Status refuse_export_of_spilled(Call leave_error);

// An attribute sticks to the driver's allocation, so that is never reused either.
Status set_pointer_attribute(Vendor& vendor, Address address, CallOn vendor_call);

// These correct the outputs of a successful call.
void cap_memory_info(Vendor& vendor, size_t* free, size_t* total);
size_t capped_total(Vendor& vendor, int index, size_t real_total);

}  // namespace vramshim
