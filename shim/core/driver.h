// What the core needs of CUDA or HIP. None of these leaves a last error for the program to find.
#pragma once

#include <optional>

#include "base/function_ref.h"
#include "pool/request.h"
#include "pool/stream.h"
#include "tracker/account.h"

namespace vramshim {

class DeviceContext;

class Driver {
 public:
  virtual ~Driver() = default;

  virtual std::optional<DeviceIdentity> describe(int device) = 0;
  // Null if it has none.
  virtual const char* obstacle_to_spilling(int device) = 0;
  virtual OtherContexts pinned_free_rule() = 0;
  virtual bool wait_may_end_early() { return false; }
  virtual bool ordered_free_trusts_its_pointer() { return false; }
  // Whether the last error is set, and a stream-ordered free of plain memory would leave it so.
  virtual bool ordered_free_must_keep_an_error() { return false; }
  // Whether one more fence_all_streams, to make up for that, is worth what it costs.
  virtual bool can_afford_fence(const DeviceContext& /*context*/) { return true; }
  // Whether the context is known to be idle because it has never had a stream.
  virtual bool has_never_run(const DeviceContext& /*context*/) { return false; }
  // Whether fence_all_streams is one event, which makes no stream wait for another.
  virtual bool has_context_events() { return false; }

  // Null if there is none, or the stream is not valid.
  virtual DeviceContext* current_context() = 0;
  virtual DeviceContext* context_of(Stream stream) = 0;

  // Makes a call with `context` current, or in relaxed capture mode. Any query of ours needs that
  // mode: another thread may begin a capture at any moment, and most queries would invalidate it.
  virtual Status within(DeviceContext& context, Call call) = 0;
  virtual Status relaxed(Call call) = 0;
  auto read_relaxed(const auto& read) {
    decltype(read()) value{};
    relaxed([&] {
      value = read();
      return success;
    });
    return value;
  }

  // Makes the program's own call. If that runs out of memory, it leaves no trace.
  virtual Status tentatively(Call call) { return call(); }
  virtual void leave_out_of_memory_error() {}

  // These need the context to be current.
  virtual Status allocate(size_t bytes, Address& base) = 0;
  virtual Status allocate_pinned(size_t bytes, Address& base) = 0;
  // Host memory that the device's kernels can use in place.
  virtual Status allocate_spilled(int device, size_t bytes, Address& base) = 0;
  virtual Status free(Address base, bool is_pinned) = 0;
  virtual Status synchronize() = 0;
  virtual Status memory(DeviceMemory& memory) = 0;
  virtual Status record_event(void*& event, void* stream) = 0;
  virtual bool fence_all_streams(DeviceContext& context, Fence& fence) = 0;
  virtual Status create_private_stream(void*& stream) = 0;
  virtual Status fill(Address base, size_t bytes, uint8_t value, void* stream) = 0;
  virtual Status copy(Address to, Address from, size_t bytes, void* stream) = 0;
  virtual Status wait_for_stream(void* stream) = 0;
  virtual Status query_stream(void* stream) = 0;

  virtual Status query_event(void* event) = 0;  // in relaxed mode
  virtual bool is_capturing(Stream stream) = 0;

  virtual Status allocate_async(size_t bytes, Stream stream, Address& base) = 0;
  virtual Status free_async(Address base, Stream stream) = 0;

  // The vendor's own pools, and graph memory. What cannot be read is null or 0.
  virtual void* default_pool(int device) = 0;
  virtual void* current_pool(int device) = 0;
  virtual size_t pool_reserved(void* pool) = 0;
  virtual size_t pool_used(void* pool) = 0;
  virtual bool pool_hides_rounding() { return false; }
  virtual void trim_pool(void* pool) = 0;
  virtual size_t graphs_reserved(int device) = 0;
  virtual size_t graphs_used(int device) = 0;
  virtual void trim_graphs(int device) = 0;
};

}  // namespace vramshim
