// PyTorch's cache tells its own profiler of each tensor, through two functions of another library.
// We stand in for those, and pass each call on.
#include <pthread.h>

#include "shim/vendors.h"
#include "tracker/stacks/callers.h"
#include "tracker/suballocator.h"

#define VRAMSHIM_PYTORCH_REFUSAL "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

namespace vramshim {

struct TorchDevice {
  enum Type : int8_t { cuda = 1, hip = 6 };
  Type type;
  int8_t index;
};

// Both come without Python's lock, and under the cache's. `bytes` is negative at a free.
[[gnu::visibility("default")]] void report_tensor(void* tensor, int64_t bytes, size_t allocated,
                                                  size_t reserved,
                                                  TorchDevice device) asm(VRAMSHIM_PYTORCH_REPORT);
[[gnu::visibility("default")]] void report_refused_tensor(
    int64_t bytes, size_t allocated, size_t reserved,
    TorchDevice device) asm(VRAMSHIM_PYTORCH_REFUSAL);

namespace {

constexpr std::array c10_sonames{"libc10.so"};
// Python loads it locally, so it is not the next in the global scope.
constinit VendorLibrary c10({c10_sonames, "_ZN3c1022memoryProfilingEnabledEv"});
constinit decltype(&report_tensor) real_report_tensor = nullptr;

// By both bytes of a TorchDevice, which saves testing its type. Only a page or so is ever touched.
constinit std::array<Suballocated*, 1 << 16> unprofiled_devices{};

Suballocated*& shortcut_for(TorchDevice device) {
  return unprofiled_devices[std::bit_cast<uint16_t>(device)];
}

// In a group the counters lie in a mapping that a forked child does not have.
void forget_shortcuts() {
  for (int index = 0; index <= INT8_MAX; ++index) {
    for (const auto type : {TorchDevice::cuda, TorchDevice::hip}) {
      if (auto& shortcut = shortcut_for({type, static_cast<int8_t>(index)})) shortcut = nullptr;
    }
  }
}

// A build for ROCm may call its devices CUDA's.
Device* device_of(TorchDevice named) {
  if (named.type != TorchDevice::cuda && named.type != TorchDevice::hip) return nullptr;
  static const bool is_for_rocm = is_file_loaded("libc10_hip");
  const auto vendor = is_for_rocm ? hip_vendor : cuda_vendor;
  return vendor == nullptr || named.index < 0 ? nullptr : vendor().known_device(named.index);
}

[[gnu::always_inline]] inline void with_cache_of(TorchDevice named, const auto& work) {
  if (!process::is_active || ReentrancyGuard::already()) return;
  guarded_inside(success, [&]() __attribute__((always_inline)) {
    if (Device* device = device_of(named)) {
      work(*device, *Suballocator::named(device->pool.account, pytorch_name));
    }
    return success;
  });
}

[[gnu::noinline]] void report_slowly(void* tensor, int64_t bytes, size_t allocated, size_t reserved,
                                     TorchDevice named) {
  if (peek(real_report_tensor) == nullptr) {
    real_report_tensor = reinterpret_cast<decltype(&report_tensor)>(
        with_stack_room([] { return c10.next_function(VRAMSHIM_PYTORCH_REPORT); }));
  }
  with_cache_of(named, [&](Device& device, Suballocator& cache) __attribute__((always_inline)) {
    const auto address = reinterpret_cast<Address>(tensor);
    if (reserved > cache.usage.segments) {
      reattribute(device.lasting.vendor.addresses, address, cache.segment_stack);
    }
    cache.usage.segments.set(reserved);
    if (device.pool.policy.is_profiled) {
      bytes > 0 ? cache.add_piece(address, bytes) : cache.remove_piece(address);
    } else if (real_report_tensor != nullptr) {
      [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, forget_shortcuts);
      shortcut_for(named) = &cache.usage;
    }
    cache.usage.pieces.set(allocated);
  });
  if (real_report_tensor != nullptr) real_report_tensor(tensor, bytes, allocated, reserved, named);
}

}  // namespace

void report_tensor(void* tensor, int64_t bytes, size_t allocated, size_t reserved,
                   TorchDevice device) {
  Suballocated* usage = shortcut_for(device);
  if (usage == nullptr || !usage->segments.is(reserved)) [[unlikely]] {
    return report_slowly(tensor, bytes, allocated, reserved, device);
  }
  usage->pieces.set(allocated);
  real_report_tensor(tensor, bytes, allocated, reserved, device);
}

void report_refused_tensor(int64_t bytes, size_t allocated, size_t reserved, TorchDevice named) {
  with_cache_of(named, [&](Device&, Suballocator& cache) {
    cache.usage.segments.set(reserved);
    cache.usage.pieces.set(allocated);
    cache.refuse_piece(bytes);
  });
  if (void* real = with_stack_room([] { return c10.next_function(VRAMSHIM_PYTORCH_REFUSAL); })) {
    reinterpret_cast<decltype(&report_refused_tensor)>(real)(bytes, allocated, reserved, named);
  }
}

}  // namespace vramshim
