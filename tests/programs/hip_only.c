// What only HIP has: 3-D blocks, calls that re-enter the runtime, device properties, and what
// ROCm 7 adds.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include "common/device.h"

static void use_volume(const char* name, size_t width, size_t height, size_t depth) {
  hipExtent extent = {width, height, depth};
  hipPitchedPtr volume = {0};
  CHECK(hipMalloc3D(&volume, extent));
  say((long long)volume.pitch, "%s.pitch", name);
  say((long long)volume.xsize, "%s.xsize", name);
  say((long long)volume.ysize, "%s.ysize", name);
  say(hipMemset3D(volume, 7, extent), "%s.memset", name);
  CHECK(hipFree(volume.ptr));
  note(driver_counters(0).allocations, "%s.allocations", name);
}

// The three shapes, and the plain block, have the same number of bytes.
static void volumes(char** arguments) {
  (void)arguments;
  start_device(0);
  churn((size_t)512 * 16 * 8, 1);
  use_volume("first", 512, 16, 8);
  use_volume("same", 512, 16, 8);
  use_volume("deeper", 512, 8, 16);
  use_volume("wider", 1024, 8, 8);
}

// HIP 5.2 serves this call through its own hipMallocPitch.
static void driver_style_pitch(char** arguments) {
  (void)arguments;
  start_device(0);
  hipDeviceptr_t pointer = NULL;
  size_t pitch = 0;
  say(hipMemAllocPitch(&pointer, &pitch, 16 * KIB, 16 * KIB, 4), "code");
  say((long long)pitch, "pitch");
  note_driver("end");
}

// The structure differs between versions, so this reads the one field by its offset.
static void note_property(const char* function, size_t offset) {
  hipError_t (*get)(void*, int) = dlsym(RTLD_DEFAULT, function);
  size_t properties[512] = {0};
  REQUIRE(get);
  CHECK(get(properties, 0));
  note(properties[offset / sizeof(size_t)], "%s", function);
}

static void properties(char** arguments) {
  (void)arguments;
  int version = 0;
  CHECK(hipRuntimeGetVersion(&version));
  note_property("hipGetDeviceProperties", 256);
  if (version < 60000000) return;
  note_property("hipGetDevicePropertiesR0000", 256);
  note_property("hipGetDevicePropertiesR0600", 288);
}

static void* wait_for_stream(void* stream) {
  CHECK(hipStreamSynchronize(stream));
  return NULL;
}

// While another thread waits for a stream, it is made to depend on work that goes on for longer.
static void free_after_overlapping_wait(char** arguments) {
  (void)arguments;
  static struct busy_work first, longer;
  start_device(1);
  gpu_stream elsewhere = must_create_stream();
  hipEvent_t longer_done = NULL;
  CHECK(hipEventCreate(&longer_done));
  start_device(0);
  gpu_stream stream = must_create_stream();
  void* buffer = must_alloc(MIB);
  start_work(&longer, elsewhere, 10 * BRIEFLY);
  CHECK(hipEventRecord(longer_done, elsewhere));
  start_work(&first, stream, 3 * BRIEFLY);
  pthread_t waiter;
  CHECK(pthread_create(&waiter, NULL, wait_for_stream, stream));
  usleep(100000);
  CHECK(hipStreamWaitEvent(stream, longer_done, 0));
  CHECK(hipMemsetAsync(buffer, 1, MIB, stream));
  CHECK(pthread_join(waiter, NULL));
  CHECK(gpu_free(buffer));
  note(must_alloc(MIB) == buffer && !longer.done, "reused_early");
  note(longer.done, "free_waited");
  CHECK(hipEventSynchronize(longer_done));
  CHECK(gpu_stream_wait(stream));
}

// STREAMS PAIRS: allocates and frees beside that many idle streams.
static void pairs_beside_streams(char** arguments) {
  start_device(0);
  for (size_t i = 0; i < number(arguments[0]); i++) must_create_stream();
  churn(MIB, 1);
  CHECK(gpu_wait());  // the first free records an event, and on a busy machine that takes a while
  const size_t heap = mallinfo2().uordblks;
  churn(MIB, number(arguments[1]) - 1);
  note(mallinfo2().uordblks - heap, "heap_growth");
  note_driver("end");
}

typedef hipMemGenericAllocationHandle_t handle_t;

static hipError_t create_handle(handle_t* handle, size_t bytes, int location) {
  _Alignas(8) const int since_5_3[8] = {hipMemAllocationTypePinned, hipMemHandleTypeNone, location};
  return hipMemCreate(handle, bytes, (const void*)since_5_3, 0);
}

// The kind of LOCATION, whose number is 0, and the BYTES of two handles. Device 1 is current.
static void handles_at(char** arguments) {
  start_device(0);
  start_device(1);
  handle_t handle = NULL;
  note(create_handle(&handle, number(arguments[1]), (int)number(arguments[0])), "first");
  note(create_handle(&handle, number(arguments[2]), (int)number(arguments[0])), "second");
  for (int device = 0; device < 2; device++)
    note(driver_counters(device).bytes, "%d.bytes", device);
}

// This and the next need later_hip.c.
static void retain_handle(char** arguments) {
  (void)arguments;
  const size_t bytes = 600 * MIB;
  start_device(0);
  handle_t handle = NULL, retained = NULL;
  void *base = NULL, *pointer = NULL;
  CHECK(create_handle(&handle, bytes, hipMemLocationTypeDevice));
  CHECK(hipMemAddressReserve(&base, bytes, 0, NULL, 0));
  CHECK(hipMemMap(base, bytes, 0, handle, 0));
  CHECK(hipMemRetainAllocationHandle(&retained, base));
  CHECK(hipMemRelease(handle));
  CHECK(hipMemUnmap(base, bytes));
  note_driver("retained");
  note(gpu_alloc(&pointer, bytes), "while_retained");
  CHECK(hipMemRelease(retained));
  note_driver("released");
  note(gpu_alloc(&pointer, bytes), "after_release");
}

static void execution_context_stream(char** arguments) {
  (void)arguments;
  static struct busy_work work;
  hipError_t (*create)(gpu_stream*, const int*, unsigned, int) =
      dlsym(RTLD_DEFAULT, "hipExecutionCtxStreamCreate");
  const int device = 1;
  gpu_stream stream = NULL;
  start_device(0);
  REQUIRE(create);
  CHECK(create(&stream, &device, hipStreamDefault, 0));
  start_device(device);
  void* buffer = must_alloc(MIB);
  start_work(&work, stream, UNTIL_RELEASED);
  CHECK(gpu_free(buffer));
  note(work.done, "free_waited");
  usleep(50000);  // for the events of the other streams
  note(must_alloc(MIB) == buffer, "reused_early");
  work.released = true;
  CHECK(gpu_wait());
  note(must_alloc(MIB) == buffer, "reused_later");
}

// The runtime leaves both streams capturing, although the capture has ended.
static void fail_to_join(gpu_stream origin, gpu_stream forked, void* filled) {
  hipEvent_t event = NULL;
  CHECK(hipEventCreate(&event));
  CHECK(gpu_capture_begin(origin, GPU_CAPTURE_GLOBAL));
  CHECK(hipMemsetAsync(filled, 0, MIB, origin));
  CHECK(hipEventRecord(event, origin));
  CHECK(hipStreamWaitEvent(forked, event, 0));
  CHECK(hipMemsetAsync(filled, 0, MIB, forked));
  CHECK(hipMemsetAsync(filled, 1, MIB, origin));
  say(gpu_capture_end(origin), "ended");
}

static void free_after_unjoined_capture(char** arguments) {
  (void)arguments;
  static struct busy_work work;
  start_device(0);
  void *buffer = must_alloc(MIB), *filled = must_alloc(MIB);
  const gpu_stream origin = must_create_stream(), forked = must_create_stream();
  start_work(&work, forked, 300);
  fail_to_join(origin, forked, filled);
  CHECK(gpu_free(buffer));
  say(hipGetLastError(), "last_error");
  say(work.done, "free_waited");
  CHECK(gpu_wait());
}

static void ordered_free_after_unjoined_capture(char** arguments) {
  (void)arguments;
  static struct busy_work work;
  start_device(0);
  void *buffer = NULL, *next = NULL, *filled = must_alloc(MIB);
  const gpu_stream origin = must_create_stream(), forked = must_create_stream();
  CHECK(hipMallocAsync(&buffer, MIB, forked));
  start_work(&work, forked, UNTIL_RELEASED);
  fail_to_join(origin, forked, filled);
  CHECK(hipFreeAsync(buffer, forked));
  CHECK(gpu_stream_destroy(origin));
  CHECK(hipMallocAsync(&next, MIB, must_create_stream()));
  note(next == buffer, "reused_early");
  work.released = true;
  CHECK(gpu_wait());
}

static void trim_after_unjoined_capture(char** arguments) {
  (void)arguments;
  start_device(0);
  void *buffer = NULL, *filled = must_alloc(MIB);
  const gpu_stream origin = must_create_stream(), forked = must_create_stream();
  hipMemPool_t pool = NULL;
  CHECK(hipDeviceGetDefaultMemPool(&pool, 0));
  CHECK(hipMallocAsync(&buffer, MIB, forked));
  CHECK(hipFreeAsync(buffer, forked));
  CHECK(gpu_wait());
  fail_to_join(origin, forked, filled);
  CHECK(hipMemPoolTrimTo(pool, 0));
  say(hipGetLastError(), "last_error");
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"pairs-beside-streams", pairs_beside_streams},
      {"free-after-overlapping-wait", free_after_overlapping_wait},
      {"volumes", volumes},
      {"driver-style-pitch", driver_style_pitch},
      {"properties", properties},
      {"handles-at", handles_at},
      {"retain-handle", retain_handle},
      {"execution-context-stream", execution_context_stream},
      {"free-after-unjoined-capture", free_after_unjoined_capture},
      {"ordered-free-after-unjoined-capture", ordered_free_after_unjoined_capture},
      {"trim-after-unjoined-capture", trim_after_unjoined_capture},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
