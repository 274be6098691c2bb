// Allocating and freeing while a stream is being captured into a graph.
#include <pthread.h>

#include "common/device.h"

struct attempt {
  bool frees;
  void* pointer;
  int code;
  int last_error;
};

static void* make_attempt(void* argument) {
  struct attempt* attempt = argument;
  CHECK(gpu_use(0));
  attempt->code = attempt->frees ? gpu_free(attempt->pointer) : gpu_alloc(&attempt->pointer, MIB);
  attempt->last_error = gpu_last_error();
  return NULL;
}

static void attempt_in_capture(enum gpu_capture_mode mode, bool other_thread, bool frees) {
  struct attempt attempt = {.frees = frees, .pointer = frees ? must_alloc(MIB) : NULL};
  churn(MIB, 1);  // the cache could serve the request
  gpu_stream stream = must_create_stream();
  CHECK(gpu_capture_begin(stream, mode));
  if (other_thread) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, make_attempt, &attempt));
    CHECK(pthread_join(thread, NULL));
  } else {
    make_attempt(&attempt);
  }
  int status = -1;
  CHECK(gpu_capture_status(stream, &status));

  const char* const modes[] = {"global", "thread_local", "relaxed"};
  const char* who = other_thread ? "other" : "same";
  const char* what = frees ? "free" : "alloc";
  say(attempt.code, "%s.%s.%s", modes[mode], who, what);
  say(attempt.last_error, "%s.%s.%s.last_error", modes[mode], who, what);
  say(status, "%s.%s.%s.status", modes[mode], who, what);
  say(gpu_capture_end(stream), "%s.%s.%s.end", modes[mode], who, what);

  // A free that failed has left the buffer alive.
  bool live = frees ? attempt.code != GPU_OK : attempt.code == GPU_OK;
  if (live) say(gpu_free(attempt.pointer), "%s.%s.%s.cleanup", modes[mode], who, what);
  CHECK(gpu_stream_destroy(stream));
}

static void every_mode(char** arguments) {
  (void)arguments;
  start_device(0);
  for (int mode = GPU_CAPTURE_GLOBAL; mode <= GPU_CAPTURE_RELAXED; mode++) {
    for (int i = 0; i < 4; i++) attempt_in_capture(mode, i / 2, i % 2);
  }
}

static void count_misses(const char* label) {
  churn(MIB, 1);
  unsigned long long before = driver_counters(0).allocations;
  churn(MIB, 10);
  note(driver_counters(0).allocations - before, "%s.misses", label);
}

static void every_ending(char** arguments) {
  (void)arguments;
  start_device(0);
  gpu_stream first = must_create_stream();
  gpu_stream second = must_create_stream();
  CHECK(gpu_capture_begin(first, GPU_CAPTURE_RELAXED));
  CHECK(gpu_capture_begin(second, GPU_CAPTURE_RELAXED));
  CHECK(gpu_capture_end(first));
  count_misses("one_still_open");
  REQUIRE(gpu_capture_end(first));
  count_misses("stray_end");
  REQUIRE(gpu_capture_begin(second, GPU_CAPTURE_RELAXED));
  count_misses("second_begin");
  CHECK(gpu_capture_end(second));
  count_misses("ended");

  REQUIRE(gpu_capture_begin(first, 99));
  count_misses("failed_begin");

  CHECK(gpu_capture_begin(first, GPU_CAPTURE_RELAXED));
  CHECK(gpu_stream_destroy(first));
  count_misses("destroyed");
}

static void ended_by_reset(char** arguments) {
  (void)arguments;
  start_device(0);
  CHECK(gpu_capture_begin(must_create_stream(), GPU_CAPTURE_RELAXED));
  CHECK(gpu_reset());
  say(gpu_wait(), "wait");
  count_misses("reset");
}

// A wait on the current device would invalidate the capture, though it is on another one.
static void on_other_device(char** arguments) {
  (void)arguments;
  start_device(0);
  void* buffer = must_alloc(MIB);
  start_device(1);
  gpu_stream stream = must_create_stream();
  CHECK(gpu_capture_begin(stream, GPU_CAPTURE_RELAXED));
  CHECK(gpu_use(0));
  say(gpu_free(buffer), "free");
  CHECK(gpu_use(1));
  say(gpu_capture_end(stream), "end");
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"every-mode", every_mode},
      {"every-ending", every_ending},
      {"ended-by-reset", ended_by_reset},
      {"on-other-device", on_other_device},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
