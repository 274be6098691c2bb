// The HIP runtime, as the core needs it. It has one context for each device, whose handle is
// the device's index plus 1.
#pragma once

#include "shim/core/vendor.h"
#include "shim/core/vmm.h"
#include "shim/hip/functions.h"

namespace vramshim::hip {

constexpr Rounding rounding = hip_rounding;
inline constinit AddressMap addresses;

constexpr int rocm_5_3 = 50'300'000;
constexpr int rocm_6_0 = 60'000'000;
constexpr int rocm_7_0 = 70'000'000;
constexpr int rocm_7_2 = 70'200'000;
constexpr int rocm_7_3 = 70'300'000;

// An index of -1, which is how the runtime fails, gives `no_context`.
constexpr ContextId id_of_device(int index) { return static_cast<unsigned>(index + 1); }

class HipRuntime final : public Vendor {
 public:
  HipRuntime();

  VirtualMemory virtual_memory{*this};

  int version();
  bool needs_event(void* stream);
  // From ROCm 6 the streams of a capture that has failed stay in it, and refuse queries and waits.
  hipStreamCaptureStatus capture_left_on(void* stream);
  std::atomic<bool> a_capture_has_failed = false;

  std::optional<DeviceIdentity> describe(int device) override;
  const char* obstacle_to_spilling(int device) override;
  OtherContexts pinned_free_rule() override;
  // Before ROCm 5.3, a wait makes a stream forget work that another thread queued meanwhile.
  bool wait_may_end_early() override { return version() < rocm_5_3; }
  bool ordered_free_trusts_its_pointer() override { return version() < rocm_6_0; }
  bool ordered_free_must_keep_an_error() override;
  bool can_afford_fence(const DeviceContext& context) override;
  bool has_never_run(const DeviceContext& context) override;
  DeviceContext* any_live_context(const Device& device) override;
  DeviceContext* current_context() override;
  DeviceContext* context_of(Stream stream) override;
  Status within(DeviceContext& context, Call call) override;
  Status relaxed(Call call) override;
  Status tentatively(Call call) override;
  void leave_out_of_memory_error() override;
  Status allocate(size_t bytes, Address& base) override;
  Status allocate_pinned(size_t bytes, Address& base) override;
  Status allocate_spilled(int device, size_t bytes, Address& base) override;
  Status free(Address base, bool is_pinned) override;
  Status synchronize() override;
  Status memory(DeviceMemory& memory) override;
  Status record_event(void*& event, void* stream) override;
  bool fence_all_streams(DeviceContext& context, Fence& fence) override;
  Status create_private_stream(void*& stream) override;
  Status fill(Address base, size_t bytes, uint8_t value, void* stream) override;
  Status copy(Address to, Address from, size_t bytes, void* stream) override;
  Status wait_for_stream(void* stream) override;
  Status query_stream(void* stream) override;
  Status query_event(void* event) override;
  bool is_capturing(Stream stream) override;
  Status allocate_async(size_t bytes, Stream stream, Address& base) override;
  Status free_async(Address base, Stream stream) override;
  void* default_pool(int device) override;
  void* current_pool(int device) override;
  size_t pool_reserved(void* pool) override;
  size_t pool_used(void* pool) override;
  // From ROCm 7 a pool maps memory in steps of its own, and reports those.
  bool pool_hides_rounding() override { return version() < rocm_7_0; }
  void trim_pool(void* pool) override;
  size_t graphs_reserved(int device) override;
  size_t graphs_used(int device) override;
  void trim_graphs(int device) override;

 private:
  DeviceContext* context_for(int index);

  std::atomic<int> version_ = 0;
  std::atomic<size_t> events_after_waits_ = 0;
};

inline HipRuntime& runtime() {
  static auto* const instance = new HipRuntime;
  return *instance;
}

// For a call that has just failed, with a code that the runtime gives for a lack of memory too.
Status again_with_room(Call call);

}  // namespace vramshim::hip
