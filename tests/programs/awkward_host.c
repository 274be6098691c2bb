// A host that is hard on the shim's own code: its malloc fails, or is made of managed memory, and
// its threads are being cancelled.
#define _GNU_SOURCE
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "common/device.h"

static _Thread_local enum { SERVES, FAILS, CALLS_THE_GPU } for_the_shim = SERVES;
static int times_awkward;
static size_t served_first;

void* __libc_malloc(size_t bytes);  // NOLINT(bugprone-reserved-identifier)

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
void* malloc(size_t bytes) {
  Dl_info caller;
  if (for_the_shim == SERVES || !dladdr(__builtin_return_address(0), &caller) ||
      !strstr(caller.dli_fname, "libvramshim")) {
    return __libc_malloc(bytes);
  }
  if (served_first > 0) return served_first--, __libc_malloc(bytes);
  times_awkward++;
  if (for_the_shim == FAILS) return NULL;
  for_the_shim = SERVES;
  CUdeviceptr managed = 0;
  CHECK(cuMemAllocManaged(&managed, 1, CU_MEM_ATTACH_GLOBAL));
  CHECK(cuMemFree(managed));
  for_the_shim = CALLS_THE_GPU;
  return __libc_malloc(bytes);
}

// A size's first free, one that is too large to cache, and a stream's first and second.
static void failing_malloc(char** unused) {
  (void)unused;
  gpu_stream streams[] = {must_create_stream(), must_create_stream()};
  CHECK(cuMemFreeAsync((CUdeviceptr)must_alloc(MIB), streams[0]));
  CHECK(gpu_wait());
  void* blocks[] = {must_alloc(4096), must_alloc(32 * MIB), must_alloc(MIB), must_alloc(MIB)};
  for_the_shim = FAILS;
  const int codes[] = {gpu_free(blocks[0]), gpu_free(blocks[1]),
                       cuMemFreeAsync((CUdeviceptr)blocks[2], streams[1]),
                       cuMemFreeAsync((CUdeviceptr)blocks[3], streams[1])};
  for_the_shim = SERVES;
  for (size_t i = 0; i < COUNT(codes); i++) say(codes[i], "free%zu", i);
  void* all = NULL;
  say(gpu_alloc(&all, 64 * MIB), "afterwards");
  note(times_awkward, "awkward");
}

// No wait is allowed here, and the driver's free cannot take a piece of the arena.
static void failing_in_capture(char** unused) {
  (void)unused;
  gpu_stream stream = must_create_stream();
  void* block = must_alloc(MIB);
  CHECK(gpu_capture_begin(stream, GPU_CAPTURE_RELAXED));
  for_the_shim = FAILS;
  const int code = gpu_free(block);
  for_the_shim = SERVES;
  say(code, "free");
  say(gpu_capture_end(stream), "capture");
  say(gpu_alloc(&block, 64 * MIB), "afterwards");
  note(times_awkward, "awkward");
}

static void* leave_a_pending_block(void* stream) {
  CHECK(gpu_use(0));
  CHECK(cuMemFreeAsync((CUdeviceptr)must_alloc(16 * MIB), stream));
  return NULL;
}

// COUNT: the shim's mallocs fail after that many. It has a miss, a free of a block whose ID is
// known, and an allocation that must take the pending blocks of two threads during a capture.
static void failing_later(char** word) {
  gpu_stream stream = must_create_stream(), captured = must_create_stream();
  void* known = must_alloc(16 * MIB);
  unsigned long long id = 0;
  CHECK(cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, (CUdeviceptr)known));
  pthread_t other;
  CHECK(pthread_create(&other, NULL, leave_a_pending_block, stream));
  CHECK(pthread_join(other, NULL));

  served_first = number(word[0]);
  for_the_shim = FAILS;
  CHECK(cuMemFreeAsync((CUdeviceptr)known, stream));
  for_the_shim = SERVES;
  CHECK(gpu_capture_begin(captured, GPU_CAPTURE_RELAXED));
  for_the_shim = FAILS;
  void* block = NULL;
  const int code = gpu_alloc(&block, 60 * MIB);
  for_the_shim = SERVES;
  CHECK(gpu_capture_end(captured));
  if (code == 0) CHECK(gpu_free(block));
  for_the_shim = FAILS;
  size_t pitch = 0;
  if (gpu_alloc_pitched(&block, &pitch, MIB, 2) == 0) CHECK(gpu_free(block));
  for_the_shim = SERVES;
  say(gpu_alloc(&block, 64 * MIB), "afterwards");
  note(times_awkward, "awkward");
}

// COUNT: the shim's mallocs fail after that many, as a capture begins.
static void failing_capture(char** word) {
  gpu_stream stream = must_create_stream();
  churn(MIB, 1);
  served_first = number(word[0]);
  for_the_shim = FAILS;
  const int code = gpu_capture_begin(stream, GPU_CAPTURE_RELAXED);
  for_the_shim = SERVES;
  int status = 0;
  CHECK(gpu_capture_status(stream, &status));
  say((code == GPU_OK) == (status != 0), "code_is_true");
  if (status != 0) CHECK(gpu_capture_end(stream));
  churn(MIB, 10);
  note(times_awkward, "awkward");
}

static void gpu_malloc(char** unused) {
  (void)unused;
  churn(4096, 2);
  void* first_of_its_size = must_alloc(MIB);
  for_the_shim = CALLS_THE_GPU;
  void* hit = must_alloc(4096);
  const int code = gpu_free(first_of_its_size) + gpu_free(hit);
  for_the_shim = SERVES;
  say(code, "frees");
  note(times_awkward, "awkward");
}

enum { THREADS = 4 };
static pthread_barrier_t all_have_blocks;

static void* churn_with_a_cancel_pending(void* unused) {
  (void)unused;
  CHECK(gpu_use(0));
  for (int round = 0; round < 3; round++) {
    void* block = must_alloc(4096);
    pthread_barrier_wait(&all_have_blocks);
    CHECK(gpu_free(block));
    pthread_barrier_wait(&all_have_blocks);
  }
  pthread_cancel(pthread_self());
  churn(4096, 200000);
  return NULL;
}

static void cancelled(char** unused) {
  (void)unused;
  pthread_t threads[THREADS];
  CHECK(pthread_barrier_init(&all_have_blocks, NULL, THREADS));
  for (int i = 0; i < THREADS; i++) {
    CHECK(pthread_create(&threads[i], NULL, churn_with_a_cancel_pending, NULL));
  }
  for (int i = 0; i < THREADS; i++) {
    void* result = NULL;
    CHECK(pthread_join(threads[i], &result));
    say(result == PTHREAD_CANCELED, "cancelled%d", i);
  }
}

int main(int argc, char** argv) {
  static const struct scenario scenarios[] = {
      {"failing-malloc", failing_malloc}, {"failing-in-capture", failing_in_capture},
      {"failing-later", failing_later},   {"failing-capture", failing_capture},
      {"gpu-malloc", gpu_malloc},         {"cancelled", cancelled}};
  REQUIRE(argc > 1);
  start_device(0);
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
