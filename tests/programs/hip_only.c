// What only HIP has: 3-D blocks, calls that re-enter the runtime, and device properties.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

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

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"free-after-overlapping-wait", free_after_overlapping_wait},
      {"volumes", volumes},
      {"driver-style-pitch", driver_style_pitch},
      {"properties", properties},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
