// Makes a seeded random sequence of GPU calls and prints what each did. compare.py runs it.
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

static const char* const topic_names[TOPICS] = {"full-device", "oversized", "totals",
                                                "waits",       "marks",     "captured-frees",
                                                "vendor-pool", "resets",    "placement"};

static const struct step {
  void (*take)(void);
  size_t weight;
  bool needs_device;
} steps[] = {
    {step_allocate, 260, false},     {step_free, 130, false},
    {step_bad_free, 70, false},      {step_query, 300, false},
    {step_memory_info, 10, false},   {step_write, 50, false},
    {step_fill, 50, false},          {step_read, 70, false},
    {step_switch_device, 30, false}, {step_create_or_destroy_stream, 20, true},
    {step_wait, 10, true},           {step_begin_capture, 8, true},
    {step_graph_memory, 30, true},   {step_end_captures, 80, true},
    {step_capture_mode, 5, false},   {step_reset, 2, true},
};

static long wanted_calls;
enum { MAIN_THREAD = THREADS };
static sem_t turns[THREADS + 1];

static void take_step(void) {
  size_t total = 0;
  for (size_t i = 0; i < COUNT(steps); ++i) total += steps[i].weight;
  const struct step* step = steps;
  for (size_t ticket = below(total); ticket >= step->weight; ++step) ticket -= step->weight;
  if (!step->needs_device || current_device() != NO_DEVICE) step->take();
}

static void await_turn(int thread) {
  while (sem_wait(&turns[thread]) != 0) continue;
}

static void hand_turn_to(int thread) {
  model.thread = thread;
  sem_post(&turns[thread]);
}

// One thread runs at a time. At the end each closes its captures, and the last frees what is left.
static void* run_thread(void* argument) {
  const int thread = (int)(intptr_t)argument;
  static int finished;
  await_turn(thread);
  use_device(thread % model.vendor.devices);
  while (model.calls < wanted_calls) {
    take_step();
    if (!one_in(12)) continue;
    hand_turn_to((int)below(THREADS));
    await_turn(thread);
  }
  use_device(0);
  step_end_captures();
  if (++finished < THREADS) {
    hand_turn_to((thread + 1) % THREADS);
  } else {
    free_everything();
    destroy_streams();
    sem_post(&turns[MAIN_THREAD]);
  }
  await_turn(thread);  // for ever, so that its default stream is not destroyed out of turn
  return NULL;
}

static void start_model(void) {
  model.vendor = vendor_start();
  // A real GPU can hang on a request for more managed memory than it has free.
  if (!dlsym(RTLD_DEFAULT, "gpusim_read_counters")) model.avoids[OVERSIZED] = true;
  if (model.vendor.devices > MAX_DEVICES) model.vendor.devices = MAX_DEVICES;
  CHECK(gpu_total_memory(&model.device_bytes, 0));
  for (int device = 0; device < model.vendor.devices; ++device) {
    CHECK(gpu_use(device));
    CHECK(gpu_stream_wait(NULL));
    for (int i = 0; i < STREAMS; ++i) {
      struct stream* stream = &model.streams[device][i];
      stream->handle = i == DEFAULT_STREAM ? NULL : model.vendor.per_thread_stream;
      stream->device = device;
      stream->index = i;
      stream->exists = i < FIRST_CREATED;
    }
  }
}

static bool avoid(const char* name) {
  for (int topic = 0; topic < TOPICS; ++topic) {
    if (is(name, topic_names[topic])) return model.avoids[topic] = true;
  }
  return false;
}

int main(int argc, char** argv) {
  bool is_valid = argc >= 3;
  for (int i = 3; i < argc; ++i) is_valid &= avoid(argv[i]);
  if (!is_valid) {
    fprintf(stderr, "usage: %s SEED CALLS [TOPIC-TO-AVOID...]\n", argv[0]);
    return 2;
  }
  seed_choices(number(argv[1]));
  model.leaves_invalidated_streams = number(argv[1]) % 2 == 1;
  wanted_calls = (long)number(argv[2]);
  start_model();
  printf("seed %s", argv[1]);

  for (int i = 0; i <= THREADS; ++i) CHECK(sem_init(&turns[i], 0, 0));
  for (intptr_t i = 0; i < THREADS; ++i) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_thread, (void*)i));
  }
  hand_turn_to(0);
  await_turn(MAIN_THREAD);
  puts("\nend");
  fflush(stdout);
  // After work on two devices, HIP 6.3's own destructors often crash or hang.
  if (model.vendor.is_hip && !model.vendor.is_hip5) _Exit(0);
  return 0;
}
