// Wrong pointers, odd arguments, and the routes and calls by which a pointer can come and go.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/device.h"

static void result(int code, const char* name) {
  say(code, "%s", name);
  say(gpu_last_error(), "%s.last_error", name);
}

static void allocate_twice(const char* name, void* still_live) {
  void* first = must_alloc(64 * KIB);
  void* second = must_alloc(64 * KIB);
  say(first != second && first != still_live && second != still_live, "%s.distinct", name);
  say(holds_data(first, 64 * KIB) && holds_data(second, 64 * KIB), "%s.works", name);
}

static void bad_frees(char** arguments) {
  (void)arguments;
  start_device(0);
  char* buffer = must_alloc(64 * KIB);
  CHECK(gpu_free(buffer));
  result(gpu_free(buffer), "twice");
  result(gpu_free(buffer + 256), "inside_freed");
  allocate_twice("twice", NULL);

  // CUDA rejects an interior pointer; HIP frees the whole allocation.
  buffer = must_alloc(64 * KIB);
  int code = gpu_free(buffer + 256);
  result(code, "interior");
  allocate_twice("interior", code ? buffer : NULL);
  if (code) CHECK(gpu_free(buffer));

  buffer = must_alloc(64 * KIB);
  result(gpu_free(buffer + 64 * KIB - 1), "last_byte");
  result(gpu_free(buffer), "base_after_last_byte");

  void* host = malloc(64);
  result(gpu_free(host), "foreign");
  free(host);
  result(gpu_free(NULL), "null");
  allocate_twice("foreign", NULL);
}

// FUNCTION: the vendor's name for the free call.
static void free_with(char** arguments) {
  start_device(0);
  gpu_stream stream = must_create_stream();
  churn(64 * KIB, 1);
  void* buffer = must_alloc(64 * KIB);
  int code = gpu_free_with(arguments[0], buffer, stream);
  result(code, "free");
  CHECK(gpu_stream_wait(stream));
  result(gpu_free(buffer), "again");
  allocate_twice("after", NULL);
}

static void try_size(const char* name, size_t bytes) {
  void* pointer = &pointer;
  result(gpu_alloc(&pointer, bytes), name);
  say(pointer == NULL, "%s.null", name);
}

static void try_shape(const char* name, size_t width, size_t height) {
  void* pointer = NULL;
  size_t pitch = 0;
  result(gpu_alloc_pitched(&pointer, &pitch, width, height), name);
  say(pointer == NULL, "%s.null", name);
}

static void odd_arguments(char** arguments) {
  (void)arguments;
  start_device(0);
  churn(1, 1);  // a size that wrapped round would fit this idle block
  result(gpu_alloc(NULL, 1), "null_output");
  try_size("zero", 0);
  try_size("max", SIZE_MAX);
  try_size("max_less_511", SIZE_MAX - 511);
  try_size("max_less_1m", SIZE_MAX - MIB);
  try_size("half_of_max", SIZE_MAX / 2 + 1);

  void* pointer = NULL;
  size_t pitch = 0;
  CHECK(gpu_alloc_pitched(&pointer, &pitch, 100, 10));
  CHECK(gpu_free(pointer));
  result(gpu_alloc_pitched(NULL, &pitch, 100, 10), "pitched_null_output");
  try_shape("zero_width", 0, 10);
  try_shape("zero_height", 100, 0);
  try_shape("max_width", SIZE_MAX, 1);
  try_shape("area_overflows", (size_t)1 << 32, (size_t)1 << 32);
  result(gpu_total_memory(NULL, 0), "total_null_output");
  result(gpu_total_memory(&pitch, 99), "total_bad_device");
}

static void* use_memory(void* label) {
  void* pointer = NULL;
  size_t free_bytes = 0, total = 0;
  say(gpu_memory_info(&free_bytes, &total), "%s.info", (char*)label);
  say(gpu_alloc(&pointer, MIB), "%s.alloc", (char*)label);
  say(gpu_free(pointer), "%s.free", (char*)label);
  return NULL;
}

static void no_context(char** arguments) {
  (void)arguments;
  use_memory("before_init");
  start_device(0);
  churn(MIB, 1);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, use_memory, "new_thread"));
  CHECK(pthread_join(thread, NULL));
}

// Whether a successful call clears an earlier error depends on the runtime's version.
static void earlier_error(char** arguments) {
  (void)arguments;
  start_device(0);
  void* pointer = NULL;
  size_t free_bytes = 0, total = 0;
  for (int round = 0; round < 2; round++) {  // a miss, then a hit
    REQUIRE(gpu_total_memory(&total, 99));
    result(gpu_alloc(&pointer, MIB), "alloc");
    REQUIRE(gpu_total_memory(&total, 99));
    result(gpu_memory_info(&free_bytes, &total), "info");
    REQUIRE(gpu_total_memory(&total, 99));
    result(gpu_free(pointer), "free");
  }
}

// ROUTE
static void route(char** arguments) {
  struct gpu_functions found = gpu_find_functions(arguments[0]);
  REQUIRE(found.alloc && found.free && found.memory_info);
  start_device(0);
  void* pointer = NULL;
  for (int i = 0; i < 10000; i++) {
    CHECK(found.alloc(&pointer, 100000));
    CHECK(found.free(pointer));
  }
  note_driver("pairs");
  size_t free_bytes = 0, total = 0;
  CHECK(found.memory_info(&free_bytes, &total));
  note(total, "total");
  note(found.alloc(&pointer, 2 * GIB), "two_gib");
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"bad-frees", bad_frees},         {"free-with", free_with},
      {"odd-arguments", odd_arguments}, {"no-context", no_context},
      {"earlier-error", earlier_error}, {"route", route},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
