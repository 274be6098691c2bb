#include "shim/hip/hip_runtime.h"

#include "base/device_names.h"
#include "base/spill_obstacles.h"
#include "shim/core/allocate.h"
#include "shim/vendors.h"

namespace vramshim {

Vendor& hip_vendor() { return hip::runtime(); }

namespace hip {
namespace {

static_assert(hipErrorInvalidValue == invalid_value && hipErrorOutOfMemory == out_of_memory &&
              hipErrorNotInitialized == not_initialised && hipErrorNotReady == not_ready &&
              hipErrorNotSupported == not_supported);

static_assert(hipDeviceAttributeIntegrated == 16, "as in every later version, and in `doctor`");

constexpr Quirks hip_quirks{
    .api = "hip",
    .rounding = rounding,
    .usual_pitch_step = 256,
    .interior_pointer_frees = true,
    .any_free_takes_any_memory = true,
    .every_free_waits = true,
    .out_of_memory_nulls_output = true,
    .outlives_context =
        [](Kind kind) {
          return is_host_memory(kind) || kind == Kind::managed || kind == Kind::array;
        },
    .first_buffer_id = uint64_t{1} << 31,
    .graphs_free_any_memory = true,
    .spills_to_pinned = true,
    .needs_room_beforehand = true,
};

// Not in ROCm 5.2's headers.
constexpr int graph_memory_used = 0;
constexpr int graph_memory_reserved = 2;

// Up to ROCm 6 each call overwrites the last error, and every hook makes one that succeeds before
// it comes here. From 7 only a failure does, and one that the program has yet to read must stay.
Status leaving_no_error(Call call, bool only_if_out_of_memory = false) {
  const bool was_clean = real_hipPeekAtLastError() == success;
  const Status status = call();
  if (was_clean && (only_if_out_of_memory ? status == out_of_memory : status != success)) {
    real_hipGetLastError();
  }
  return status;
}

Status quietly(auto& real, auto... args) {
  return leaving_no_error([&] { return real(args...); });
}

size_t pool_figure(void* pool, hipMemPoolAttr attribute) {
  uint64_t bytes = 0;
  return quietly(real_hipMemPoolGetAttribute, pool, attribute, &bytes) == success ? bytes : 0;
}

size_t graph_figure(int device, int attribute) {
  uint64_t bytes = 0;
  quietly(real_hipDeviceGetGraphMemAttribute, device, attribute, &bytes);
  return bytes;
}

std::string lasting_name(int device) {
  hipUUID uuid{};
  quietly(real_hipDeviceGetUuid, &uuid, device);
  std::array<char, 32> address{};
  quietly(real_hipDeviceGetPCIBusId, address.data(), static_cast<int>(address.size() - 1), device);
  // The bytes are already hex digits, which rocminfo shows as they are.
  return amd_device_name({uuid.bytes, strnlen(uuid.bytes, sizeof uuid.bytes)}, address.data());
}

}  // namespace

Status again_with_room(Call call) {
  real_hipGetLastError();
  release_device_caches(runtime());
  release_other_processes_caches(runtime());
  const Status status = call();
  if (status == out_of_memory) explain_refused_call(runtime());
  return status;
}

HipRuntime::HipRuntime() : Vendor(hip_quirks, hip::addresses) {}

int HipRuntime::version() {
  int version = version_;
  if (version == 0 && quietly(real_hipRuntimeGetVersion, &version) == success) version_ = version;
  return version;
}

OtherContexts HipRuntime::pinned_free_rule() {
  return version() < rocm_6_0 ? OtherContexts::awaited : OtherContexts::ignored;
}

// Any call of ours would clear it. The version was read when the first device was met.
bool HipRuntime::ordered_free_must_keep_an_error() {
  return version_ >= rocm_6_0 && version_ < rocm_7_0 && real_hipPeekAtLastError() != success;
}

// That runtime takes longer over a fence with each stream, and loses some 50 bytes of host memory
// for each event. Its own free costs neither.
bool HipRuntime::can_afford_fence(const DeviceContext& context) {
  constexpr size_t most_streams = 4;
  constexpr size_t most_events_ever = 50'000;
  if (events_after_waits_ >= most_events_ever) return false;
  const size_t count = streams.count(&context);
  if (count <= most_streams) events_after_waits_ += count + 1;
  return count <= most_streams;
}

// To query the null stream would make it, and a device's first stream compiles the runtime's own
// kernels. That takes long, and crashes if the program exits meanwhile.
bool HipRuntime::has_never_run(const DeviceContext& context) {
  return has_no_hsa_queue(context.device.pool.account.device);
}

std::optional<DeviceIdentity> HipRuntime::describe(int device) {
  // Counted first: on ROCm 7 a call that fails replaces an error that the program has yet to read.
  int count = 0;
  size_t total = 0;
  if (quietly(real_hipGetDeviceCount, &count) != success || device >= count ||
      quietly(real_hipDeviceTotalMem, &total, device) != success) {
    return std::nullopt;
  }
  std::array<char, 256> name{};
  quietly(real_hipDeviceGetName, name.data(), static_cast<int>(name.size() - 1), device);
  return DeviceIdentity{quirks.api, device, lasting_name(device), name.data(), total};
}

DeviceContext* HipRuntime::context_for(int index) {
  static constinit thread_local DeviceContext* last = nullptr;
  if (last != nullptr && last->device.index == index && last->is_alive) return last;
  Device* owner = device(index);
  return owner == nullptr ? nullptr
                          : last = &context(*owner, reinterpret_cast<void*>(id_of_device(index)));
}

DeviceContext* HipRuntime::any_live_context(const Device& device) {
  return context_for(device.index);
}

DeviceContext* HipRuntime::current_context() {
  int index = 0;
  return real_hipGetDevice(&index) == success ? context_for(index) : nullptr;
}

DeviceContext* HipRuntime::context_of(Stream stream) {
  DeviceContext* current = current_context();
  if (current == nullptr || stream.is_of_current_context()) return current;
  return context_for(real_hipGetStreamDeviceId(stream.handle));
}

Status HipRuntime::within(DeviceContext& context, Call call) {
  int current = 0;
  if (real_hipGetDevice(&current) == success && current == context.device.index) return call();
  if (const Status status = quietly(real_hipSetDevice, context.device.index)) return status;
  const Status status = call();
  quietly(real_hipSetDevice, current);
  return status;
}

Status HipRuntime::relaxed(Call call) {
  hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
  const bool exchanged = quietly(real_hipThreadExchangeStreamCaptureMode, &mode) == success;
  const Status status = call();
  if (exchanged) quietly(real_hipThreadExchangeStreamCaptureMode, &mode);
  return status;
}

Status HipRuntime::tentatively(Call call) { return leaving_no_error(call, true); }

// Unlike hipMalloc, this call is allowed during a capture.
void HipRuntime::leave_out_of_memory_error() {
  void* nothing = nullptr;
  real_hipExtMallocWithFlags(&nothing, SIZE_MAX, hipDeviceMallocDefault);
}

Status HipRuntime::allocate(size_t bytes, Address& base) {
  void* pointer = nullptr;
  const Status status = real_hipMalloc(&pointer, bytes);
  base = reinterpret_cast<Address>(pointer);
  return status;
}

Status HipRuntime::allocate_pinned(size_t bytes, Address& base) {
  void* pointer = nullptr;
  const Status status = quietly(real_hipHostMalloc, &pointer, bytes, 0U);
  base = reinterpret_cast<Address>(pointer);
  return status;
}

const char* HipRuntime::obstacle_to_spilling(int device) {
  int is_integrated = 0;
  quietly(real_hipDeviceGetAttribute, &is_integrated, int{hipDeviceAttributeIntegrated}, device);
  return is_integrated != 0 ? shares_host_memory : nullptr;
}

// Managed memory stays where it is without XNACK, which most cards lack or leave off. Coherent
// memory is not cached by the GPU, and some cards' floating-point atomics do not work on it.
Status HipRuntime::allocate_spilled(int /*device*/, size_t bytes, Address& base) {
  constexpr unsigned flags = hipHostMallocPortable | hipHostMallocMapped | hipHostMallocNonCoherent;
  void* pointer = nullptr;
  const Status status = tentatively([&] { return real_hipHostMalloc(&pointer, bytes, flags); });
  base = reinterpret_cast<Address>(pointer);
  return status;
}

Status HipRuntime::free(Address base, bool is_pinned) {
  return quietly(is_pinned ? real_hipHostFree : real_hipFree, reinterpret_cast<void*>(base));
}

// A failure here is followed by the program's own call, which sets the last error.
Status HipRuntime::synchronize() { return real_hipDeviceSynchronize(); }

Status HipRuntime::memory(DeviceMemory& memory) {
  return quietly(real_hipMemGetInfo, &memory.free, &memory.total);
}

Status HipRuntime::record_event(void*& event, void* stream) {
  // The event would be captured, and would later seem to be done.
  if (capture_left_on(stream) == hipStreamCaptureStatusActive) return not_supported;
  return leaving_no_error([&] {
    const Status status =
        event != nullptr ? success : real_hipEventCreateWithFlags(&event, hipEventDisableTiming);
    return status == success ? real_hipEventRecord(event, stream) : status;
  });
}

// ROCm 6.3 keeps 1 KiB of host memory for each event until its stream is waited for, and a stream
// that the program does not use never is. So an idle stream gets no event.
bool HipRuntime::needs_event(void* stream) {
  return wait_may_end_early() || query_stream(stream) != success;
}

bool HipRuntime::fence_all_streams(DeviceContext& context, Fence& fence) {
  const auto fence_one = [&](void* stream) {
    // Such a stream would keep its events for a wait that never comes.
    if (capture_left_on(stream) != hipStreamCaptureStatusNone) return false;
    return !needs_event(stream) ||
           fence.add_event(context, [&](void*& event) { return record_event(event, stream); });
  };
  return streams.all_of(&context, StreamList::Which::separate, fence_one) && fence_one(nullptr);
}

Status HipRuntime::create_private_stream(void*& stream) {
  return quietly(real_hipStreamCreateWithFlags, &stream, unsigned{hipStreamNonBlocking});
}

Status HipRuntime::fill(Address base, size_t bytes, uint8_t value, void* stream) {
  return quietly(real_hipMemsetAsync, reinterpret_cast<void*>(base), int{value}, bytes, stream);
}

Status HipRuntime::copy(Address to, Address from, size_t bytes, void* stream) {
  return quietly(real_hipMemcpyAsync, reinterpret_cast<void*>(to), reinterpret_cast<void*>(from),
                 bytes, hipMemcpyDefault, stream);
}

Status HipRuntime::wait_for_stream(void* stream) {
  return quietly(real_hipStreamSynchronize, stream);
}

hipStreamCaptureStatus HipRuntime::capture_left_on(void* stream) {
  hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
  if (a_capture_has_failed && stream != nullptr)
    quietly(real_hipStreamIsCapturing, stream, &capture);
  return capture;
}

Status HipRuntime::query_stream(void* stream) {
  const hipStreamCaptureStatus capture = capture_left_on(stream);
  // On ROCm 7 a query of one that was left active fails, and replaces the last error. But it also
  // invalidates the stream, so the next has an answer.
  if (capture == hipStreamCaptureStatusActive && real_hipPeekAtLastError() != success)
    return not_ready;
  if (capture != hipStreamCaptureStatusInvalidated) return quietly(real_hipStreamQuery, stream);
  // It still takes an event, which even an idle device needs a moment for.
  void* event = nullptr;
  Status status = record_event(event, stream);
  if (status == success) status = query_event(event);
  for (const Nanoseconds end = now() + 2 * millisecond; status == not_ready && now() < end;) {
    sleep_for(20 * microsecond);
    status = query_event(event);
  }
  if (event != nullptr) quietly(real_hipEventDestroy, event);
  return status;
}

Status HipRuntime::query_event(void* event) {
  return relaxed([&] { return quietly(real_hipEventQuery, event); });
}

bool HipRuntime::is_capturing(Stream stream) {
  hipStreamCaptureStatus capture = hipStreamCaptureStatusNone;
  return quietly(real_hipStreamIsCapturing, stream.handle, &capture) != success ||
         capture != hipStreamCaptureStatusNone;
}

Status HipRuntime::allocate_async(size_t bytes, Stream stream, Address& base) {
  void* pointer = nullptr;
  const Status status = real_hipMallocAsync(&pointer, bytes, stream.handle);
  base = reinterpret_cast<Address>(pointer);
  return status == success && pointer == nullptr ? out_of_memory : status;
}

Status HipRuntime::free_async(Address base, Stream stream) {
  return real_hipFreeAsync(reinterpret_cast<void*>(base), stream.handle);
}

void* HipRuntime::default_pool(int device) {
  void* pool = nullptr;
  return quietly(real_hipDeviceGetDefaultMemPool, &pool, device) == success ? pool : nullptr;
}

void* HipRuntime::current_pool(int device) {
  void* pool = nullptr;
  return quietly(real_hipDeviceGetMemPool, &pool, device) == success ? pool : nullptr;
}

size_t HipRuntime::pool_reserved(void* pool) {
  return pool_figure(pool, hipMemPoolAttrReservedMemCurrent);
}

size_t HipRuntime::pool_used(void* pool) { return pool_figure(pool, hipMemPoolAttrUsedMemCurrent); }

void HipRuntime::trim_pool(void* pool) { quietly(real_hipMemPoolTrimTo, pool, size_t{0}); }

size_t HipRuntime::graphs_reserved(int device) {
  return graph_figure(device, graph_memory_reserved);
}

size_t HipRuntime::graphs_used(int device) { return graph_figure(device, graph_memory_used); }

void HipRuntime::trim_graphs(int device) { quietly(real_hipDeviceGraphMemTrim, device); }

}  // namespace hip
}  // namespace vramshim
