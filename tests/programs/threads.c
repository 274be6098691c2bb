// Threads that compete for memory.
#include <pthread.h>
#include <stdlib.h>

#include "common/device.h"

enum { THREADS = 8, ROUNDS = 200 };
static size_t cap;
static pthread_barrier_t barrier;
static atomic_int granted, refused, corrupted;

static void run_threads(void* (*body)(void*)) {
  start_device(0);
  CHECK(pthread_barrier_init(&barrier, NULL, THREADS));
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, body, (void*)i));
  for (size_t i = 0; i < THREADS; i++) CHECK(pthread_join(threads[i], NULL));
  note(granted, "granted");
  note(refused, "refused");
  say(corrupted, "corrupted");
  note_driver("end");
}

static void* try_alloc(size_t bytes) {
  void* pointer = NULL;
  int code = gpu_alloc(&pointer, bytes);
  REQUIRE(code == GPU_OK || code == GPU_OUT_OF_MEMORY);
  atomic_fetch_add(code ? &refused : &granted, 1);
  return code ? NULL : pointer;
}

// All ask at once for a quarter of the cap, and next round for a half, which no idle block serves.
static void* race(void* unused) {
  CHECK(gpu_use(0));
  for (int round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(&barrier);
    void* pointer = try_alloc(round % 2 ? cap / 2 : cap / 4);
    pthread_barrier_wait(&barrier);
    if (pointer) CHECK(gpu_free(pointer));
  }
  return unused;
}

// Each holds one buffer of at most 15/16 of its share of the cap, and marks it as its own.
static void* keep_to_share(void* index) {
  CHECK(gpu_use(0));
  unsigned seed = (size_t)index;
  for (int round = 0; round < ROUNDS; round++) {
    void* pointer = try_alloc(cap / THREADS / 16 * (1 + rand_r(&seed) % 15));
    if (!pointer) continue;
    void* mark = NULL;
    CHECK(gpu_write(pointer, (void*)&index, sizeof index));
    sched_yield();
    CHECK(gpu_read((void*)&mark, pointer, sizeof mark));
    corrupted += mark != index;
    CHECK(gpu_free(pointer));
  }
  return NULL;
}

// CAP
static void last_bytes(char** arguments) {
  cap = number(arguments[0]);
  run_threads(race);
}

// CAP
static void fair_shares(char** arguments) {
  cap = number(arguments[0]);
  run_threads(keep_to_share);
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"last-bytes", last_bytes},
      {"fair-shares", fair_shares},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
