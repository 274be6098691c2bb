// The CUDA driver, as the core needs it.
#pragma once

#include "shim/core/vendor.h"
#include "shim/core/vmm.h"
#include "shim/cuda/functions.h"

namespace vramshim::cuda {

constexpr Rounding rounding = cuda_rounding;
inline constinit AddressMap addresses;

class CudaDriver final : public Vendor {
 public:
  CudaDriver();

  VirtualMemory virtual_memory{*this};

  // Null unless we have met it and it is alive.
  DeviceContext* known_context(CUcontext handle);
  // Null unless it is a live context.
  DeviceContext* context_for(CUcontext handle);

  std::optional<DeviceIdentity> describe(int device) override;
  const char* obstacle_to_spilling(int device) override;
  OtherContexts pinned_free_rule() override;
  bool has_context_events() override;
  DeviceContext* current_context() override;
  DeviceContext* context_of(Stream stream) override;
  Status within(DeviceContext& context, Call call) override;
  Status relaxed(Call call) override;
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
  void trim_pool(void* pool) override;
  size_t graphs_reserved(int device) override;
  size_t graphs_used(int device) override;
  void trim_graphs(int device) override;

 private:
  std::atomic<bool> lacks_context_events_ = false;
};

[[gnu::always_inline]] inline Status in_relaxed_mode(const auto& call) {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  const bool exchanged = real_cuThreadExchangeStreamCaptureMode.call_if_found(&mode) == success;
  const Status status = call();
  if (exchanged) real_cuThreadExchangeStreamCaptureMode.call_found(&mode);
  return status;
}

inline Status create_event_if_null(void*& event) {
  return event != nullptr ? success : real_cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
}

inline CudaDriver& driver() {
  static auto* const instance = new CudaDriver;
  return *instance;
}

}  // namespace vramshim::cuda
