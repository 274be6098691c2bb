// Rounds of random work on two devices, with or without the shim:
//
//     soak SECONDS SEED
//
// Each round has new threads and streams and a fork, and some end in a reset of device 1. Device 0
// is never reset, so a drift there adds up. It ends with status 99 at the first wrong byte or
// drift.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "host_memory.h"
#include "worker.h"

enum { DEVICES = 2, WORKERS = 4, ROUNDS_PER_RESET = 4, PATIENCE_MS = 20000 };

static struct worker workers[WORKERS];
static size_t rounds, resets, ledger_checks;

static double seconds_now(void) {
  struct timespec now;
  CHECK(clock_gettime(CLOCK_MONOTONIC, &now));
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void prepare(struct worker* worker) {
  CHECK(gpu_use(worker->device));
  worker->stream = must_create_stream();
  // A peer in the group may hold all of the cap for a moment.
  for (int waited = 0; !worker->witnesses; waited++) {
    REQUIRE(waited < PATIENCE_MS);
    if (gpu_alloc((void**)&worker->witnesses, GRAIN) != GPU_OK) usleep(1000);
  }
}

static void fork_and_wait(void) {
  const pid_t child = fork();
  if (child == 0) {
    if (rounds % 2) CHECK(execlp("true", "true", NULL));
    exit(0);
  }
  int status = 0;
  REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
  CHECK(status);
}

static void run_round(void) {
  pthread_t threads[WORKERS];
  for (size_t i = 0; i < WORKERS; i++) prepare(&workers[i]);
  for (size_t i = 0; i < WORKERS; i++) {
    CHECK(pthread_create(&threads[i], NULL, work_a_round, &workers[i]));
  }
  fork_and_wait();
  for (size_t i = 0; i < WORKERS; i++) CHECK(pthread_join(threads[i], NULL));
  stop_failures();
  for (size_t i = 0; i < WORKERS; i++) CHECK(gpu_stream_destroy(workers[i].stream));
  rounds++;
}

// The shim's helper thread may be giving blocks back, so the two figures get time to meet.
static size_t check_ledger(int device) {
  CHECK(gpu_use(device));
  CHECK(gpu_wait());
  const bool is_hip = gpu_api == VRAMSHIM_HIP;
  if (!vramshim_device_stats) return is_hip ? 0 : driver_counters(device).bytes;
  vramshim_stats stats;
  for (int waited = 0; waited < PATIENCE_MS; waited++, usleep(1000)) {
    CHECK(vramshim_device_stats(gpu_api, device, &stats));
    // HIP takes memory of its own with each new stream, so there a drift shows only at the end.
    const bool agrees = is_hip ? stats.used_bytes + stats.idle_bytes <= stats.reserved_bytes
                               : stats.reserved_bytes == resident(device).bytes;
    if (!agrees) continue;
    ledger_checks++;
    return stats.reserved_bytes;
  }
  note(stats.reserved_bytes, "ledger");
  note(resident(device).bytes, "simulator");
  give_up(device, "the ledger's agreement with the simulator", __FILE__, __LINE__);
}

static void free_everything(struct worker* worker) {
  prepare(worker);
  free_buffers(worker);
  CHECK(gpu_stream_destroy(worker->stream));
}

static void reset_device(int device) {
  CHECK(gpu_use(device));
  for (struct worker* worker = workers; worker < workers + WORKERS; worker++) {
    if (worker->device != device) continue;
    prepare(worker);
    abandon_buffers(worker);
  }
  CHECK(gpu_reset());
  check_ledger(device);
  resets++;
}

static void note_totals(void) {
  struct worker sum = {0};
  for (const struct worker* worker = workers; worker < workers + WORKERS; worker++) {
    sum.granted += worker->granted;
    sum.refused += worker->refused;
    sum.injected += worker->injected;
    sum.compared += worker->compared;
  }
  note(sum.granted, "granted");
  note(sum.refused, "refused");
  note(sum.injected, "injected");
  note(sum.compared, "compared");
  note(rounds, "forks");
  note(resets, "resets");
  note(ledger_checks, "ledger_checks");
  note_host();
}

// HIP makes its hardware queues as it needs them, and the simulator takes 1 MiB for each. One that
// came late would look like a leak.
static void use_many_streams_at_once(void) {
  gpu_stream streams[8];
  for (size_t i = 0; i < COUNT(streams); i++) streams[i] = must_create_stream();
  for (size_t i = 0; i < COUNT(streams); i++) CHECK(gpu_stream_destroy(streams[i]));
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  const double duration = (double)number(argv[1]), start = seconds_now();
  for (int device = 0; device < DEVICES; device++) {
    start_device(device);
    use_many_streams_at_once();
  }
  for (int i = 0; i < WORKERS; i++) {
    workers[i] = (struct worker){.seed = number(argv[2]) * WORKERS + i, .device = i % DEVICES};
  }
  do {
    for (int i = 0; i < ROUNDS_PER_RESET; i++) {
      run_round();
      for (int device = 0; device < DEVICES; device++) check_ledger(device);
    }
    reset_device(1);
    sample_host((seconds_now() - start) / duration);
  } while (seconds_now() - start < duration);

  for (size_t i = 0; i < WORKERS; i++) free_everything(&workers[i]);
  for (int device = 0; device < DEVICES; device++) {
    CHECK(gpu_use(device));
    CHECK(gpu_wait());
  }
  if (vramshim_release_all) CHECK(vramshim_release_all(NULL));
  size_t left = 0;
  for (int device = 0; device < DEVICES; device++) {
    left += check_ledger(device);
    // This count has the managed memory that CUDA spills to.
    if (gpu_api == VRAMSHIM_CUDA) left += driver_counters(device).bytes;
  }
  note(left, "left");
  note_totals();
  return 0;
}
