// The argument shapes that CUDA's and HIP's calls have in common. A null output or an empty size
// goes to the vendor as it is.
#pragma once

#include <cstring>

#include <bit>
#include <climits>

#include "shim/core/array_size.h"
#include "shim/core/query.h"
#include "shim/core/route.h"

namespace vramshim {

// CUDA's device pointers are integers; all others are pointers.
template <class Pointer>
Address to_address(Pointer pointer) {
  return std::bit_cast<Address>(pointer);
}
template <class Pointer>
Pointer from_address(Address address) {
  return std::bit_cast<Pointer>(address);
}

// `serve` is one of the core's allocations; `real` takes an output and a size.
template <class Pointer>
Status allocate_through(Pointer* output, size_t bytes, const auto& real, const auto& serve) {
  if (output == nullptr || bytes == 0) return real(output, bytes);
  AllocResult result;
  bool was_written = false;  // with memory that may yet be taken back
  const Status status = serve(result, [&](size_t size, AllocResult& made) {
    const Status code = real(output, size);
    if (code == success) made.base = to_address(*output);
    was_written |= code == success;
    // HIP 5.2's stream-ordered allocation succeeds with nothing when memory is out.
    return code == success && made.base == 0 ? out_of_memory : code;
  });
  if (status == success) {
    *output = from_address<Pointer>(result.base);
  } else if (result.nulls_output || was_written) {
    *output = {};
  }
  return status;
}

template <class Pointer>
Status allocate_into(Vendor& vendor, Pointer* output, const AllocArgs& args, const auto& real) {
  return allocate_through(output, args.bytes, real, [&](AllocResult& result, Obtain obtain) {
    return route->allocate(vendor, args, result, obtain);
  });
}

template <class Pointer>
Status allocate_into(Vendor& vendor, Pointer* output, const StreamAllocArgs& args,
                     const auto& real) {
  return allocate_through(output, args.bytes, real, [&](AllocResult& result, Obtain obtain) {
    return route->allocate_on_stream(vendor, args, result, obtain);
  });
}

// `real` takes the height, and writes both outputs.
template <class Pointer>
Status allocate_pitched(Vendor& vendor, Pointer* output, size_t* pitch, const AllocArgs& args,
                        FunctionRef<Status(size_t height)> real) {
  if (output == nullptr || pitch == nullptr || args.bytes == 0 || args.bytes == SIZE_MAX)
    return real(args.shape.height);
  AllocResult result;
  const Status status =
      route->allocate_pitched(vendor, args, result, [&](size_t height, AllocResult& made) {
        const Status code = real(height);
        if (code == success)
          made = {to_address(*output), *pitch, *pitch * height * args.shape.depth};
        return code;
      });
  if (status == success) {
    *output = from_address<Pointer>(result.base);
    *pitch = result.pitch;
  }
  if (result.nulls_output) *output = {};
  return status;
}

template <class Handle>
Status allocate_array(Vendor& vendor, Handle* output, const ArrayShape& shape, Call real) {
  const size_t bytes = array_bytes(shape);
  if (output == nullptr || bytes == 0) return real();
  AllocResult result;
  return allocate(vendor, {Kind::array, bytes}, result, [&](size_t, AllocResult& made) {
    const Status code = real();
    if (code == success) made.base = to_address(*output);
    return code;
  });
}

inline Status register_host_memory(Vendor& vendor, void* memory, AllocArgs args, Call real) {
  if (memory == nullptr || args.bytes == 0) return real();
  AllocResult result;
  return allocate(vendor, args, result, [&](size_t, AllocResult& made) {
    made.base = to_address(memory);
    return real();
  });
}

template <class Pointer>
Status free_pointer(Vendor& vendor, Pointer pointer, FreeCall call, auto& real) {
  return route->free(vendor, to_address(pointer), call,
                     [&](Address address) { return real(from_address<Pointer>(address)); });
}

Status free_handle(Vendor& vendor, Kind kind, auto handle, auto& real) {
  constexpr Status invalid_handle = 400;
  const Status status =
      vendor.free_by_handle(kind, to_address(handle), [&] { return real(handle); });
  // Correct programs unregister memory without knowing whether it is registered.
  if (kind == Kind::array && handle != nullptr &&
      (status == invalid_value || status == invalid_handle)) {
    route->note_rejected_handle(to_address(handle));
  }
  return status;
}

// What the vendor should be asked about in place of `pointer`.
template <class Pointer>
Pointer as_vendor_should_see(Vendor& vendor, Pointer pointer) {
  return from_address<Pointer>(PointerQuery(vendor, to_address(pointer)).address());
}

// A length must be 0 or that of the whole allocation, which the vendor may know with a guard.
template <class Pointer>
size_t length_to_attach(Vendor& vendor, Pointer pointer, size_t length) {
  const BlockInfo block = route->look_up(vendor, to_address(pointer), 0);
  return block.is_live && !block.has(uncached) && length == block.requested ? 0 : length;
}

template <class Pointer>
Status query_range(Vendor& vendor, Pointer* base, size_t* size, Pointer pointer, auto& real) {
  const PointerQuery query(vendor, to_address(pointer));
  const Status status = real(base, size, from_address<Pointer>(query.address()));
  if (status == success) {
    query.correct_base(base);
    query.correct_size(size);
  }
  return status;
}

// `real` takes the pointer, and fills `count` outputs.
template <class Number, class Pointer>
Status query_attributes(Vendor& vendor, Pointer pointer, unsigned count, const auto* attributes,
                        void* const* outputs, const auto& real) {
  const PointerQuery query(vendor, to_address(pointer));
  const Status status = real(from_address<Pointer>(query.address()));
  for (unsigned i = 0; status == success && i < count; ++i) {
    query.correct_attribute<Number>(attributes[i], outputs[i]);
  }
  return status;
}

// Whom to charge for memory at a CUmemLocation or a hipMemLocation: a device, or
// DeviceIdentity::pinned_host. A kind that we do not know goes to the current device.
int place_of_location(Vendor& vendor, const auto& location) {
  enum { device = 1, host, host_numa, current_host_numa, locality_domain = 6 };
  switch (static_cast<int>(location.type)) {
    case device:
      return location.id < 0 ? INT_MAX : location.id;  // no device, and not the host either
    case host:
    case host_numa:
    case current_host_numa:
      return DeviceIdentity::pinned_host;
    case locality_domain:
      return location.id & 0xff;  // the next byte is the domain
    default:
      const DeviceContext* context = vendor.current_context();
      return context != nullptr ? context->device.index : 0;
  }
}

// For a pool that the vendor has just made or named, if `status` is success.
Status note_pool(Vendor& vendor, Status status, const auto* pool, const auto* location, int type,
                 bool has_maximum = false) {
  constexpr int managed = 2;
  if (status != success) return status;
  if (type == managed) {
    vendor.managed_pools.add(*pool);
  } else if (const int place = place_of_location(vendor, *location);
             place == DeviceIdentity::pinned_host) {
    vendor.host_pools.add(*pool);
  } else if (Device* device = vendor.device(place)) {
    device->vendor_pools.add(*pool, has_maximum);
  }
  return status;
}

Status note_pool_created(Vendor& vendor, Status status, const auto* pool, const auto* properties) {
  if (status != success) return status;
  // `maxSize` follows this field for both vendors. Older headers reserve the place, and want 0.
  size_t maximum = 0;
  std::memcpy(&maximum,
              reinterpret_cast<const char*>(&properties->win32SecurityAttributes) + sizeof(void*),
              sizeof maximum);
  return note_pool(vendor, status, pool, &properties->location, properties->allocType,
                   maximum != 0);
}

inline Status destroy_pool(Vendor& vendor, void* pool, Call real) {
  route->before_vendor_pool_shrinks();
  for (VendorPools* listing : {&vendor.host_pools, &vendor.managed_pools}) {
    if (listing->has(pool)) return listing->destroy(pool, real);
  }
  Device* owner = vendor.find_device([&](Device& device) { return device.vendor_pools.has(pool); });
  return owner != nullptr ? owner->vendor_pools.destroy(pool, real) : real();
}

// Our blocks would not get the access that the program grants to a default pool's memory.
inline void note_pool_access(Vendor& vendor, void* pool) {
  const auto owns = [&](Device& device) { return pool == device.vendor_pools.default_pool(); };
  if (Device* owner = vendor.find_device(owns))
    VendorPools::are_customised = owner->vendor_pools.access_was_granted = true;
}

}  // namespace vramshim
