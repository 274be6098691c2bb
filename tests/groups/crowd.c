// Many members of one group. The parent never uses the GPU, so each child joins for itself.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/device.h"

static struct shared {
  pthread_barrier_t everyone;  // the children and the parent
  atomic_size_t granted, refused, struck_holding;
  atomic_bool is_holding;
}* shared;

static void gather(size_t children) {
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  REQUIRE(shared != MAP_FAILED);
  pthread_barrierattr_t attributes;
  CHECK(pthread_barrierattr_init(&attributes));
  CHECK(pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
  CHECK(pthread_barrier_init(&shared->everyone, &attributes, children + 1));
}

static void meet(void) { pthread_barrier_wait(&shared->everyone); }

static pid_t spawn(void (*child)(unsigned seed, char** arguments), unsigned seed,
                   char** arguments) {
  const pid_t pid = fork();
  REQUIRE(pid >= 0);
  if (pid > 0) return pid;
  CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL));
  child(seed, arguments);
  exit(0);
}

static int status_of(pid_t child) {
  int status = 0;
  REQUIRE(waitpid(child, &status, WUNTRACED) > 0);
  return status;
}

static void* try_alloc(size_t bytes) {
  void* pointer = NULL;
  const int code = gpu_alloc(&pointer, bytes);
  REQUIRE(code == GPU_OK || code == GPU_OUT_OF_MEMORY);
  atomic_fetch_add(code ? &shared->refused : &shared->granted, 1);
  return code ? NULL : pointer;
}

static void note_counts(void) {
  note(shared->granted, "granted");
  note(shared->refused, "refused");
}

// The kernel's timer strikes between any two instructions, however busy the machine is.
static void arm(int signal_number, long nanoseconds) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal_number};
  timer_t timer;
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer));
  CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1 + nanoseconds}, NULL));
}

// Half are struck on their way into the group, and half at work.
static void victim(unsigned trial, char** arguments) {
  const int signal_number = (int)number(arguments[0]);
  const bool is_early = trial & 2;
  unsigned seed = trial * 2654435761U;
  CHECK(gpu_use(0));
  if (!is_early) churn(MIB, 1);
  arm(signal_number, rand_r(&seed) % 1000000);
  for (;;) {
    void *held = NULL, *too_much = NULL;
    if (gpu_alloc(&held, 800 * MIB)) continue;
    shared->is_holding = true;
    if (rand_r(&seed) % 4 == 0) REQUIRE(gpu_alloc(&too_much, 800 * MIB) == GPU_OUT_OF_MEMORY);
    CHECK(gpu_free(held));
    shared->is_holding = false;
  }
}

// Half are members before the victim starts, and half join after the blow.
static void peer(unsigned trial, char** arguments) {
  start_device(0);
  if (trial & 1) churn(4 * MIB, 1);
  meet();
  meet();
  try_alloc(number(arguments[2]));
}

// SIGNAL TRIALS BYTES [FILE]: a member that takes and frees 800 MiB gets the signal at a random
// instant, and then a peer asks for BYTES. The group's FILE is removed before each trial.
static void strike(char** arguments) {
  gather(1);
  for (unsigned trial = 0; trial < number(arguments[1]); trial++) {
    if (arguments[3]) unlink(arguments[3]);
    shared->is_holding = false;
    const pid_t asker = spawn(peer, trial, arguments);
    meet();
    const pid_t struck = spawn(victim, trial, arguments);
    const int status = status_of(struck);
    REQUIRE((WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status)) == (int)number(*arguments));
    shared->struck_holding += shared->is_holding;
    meet();
    CHECK(status_of(asker));
    if (WIFSTOPPED(status)) REQUIRE(kill(struck, SIGKILL) == 0 && status_of(struck) == SIGKILL);
  }
  note_counts();
  note(shared->struck_holding, "struck_holding");
}

// It holds one buffer at a time, of a size that needs no rounding, and holds it at each meeting.
static void racer(unsigned seed, char** arguments) {
  start_device(0);
  meet();
  meet();
  for (size_t round = 0; round < number(arguments[1]); round++) {
    for (int step = 0; step < 8; step++) {
      void* pointer = try_alloc(2 * MIB * (1 + rand_r(&seed) % (number(arguments[2]) / 2 / MIB)));
      if (step == 7) meet();
      if (pointer) CHECK(gpu_free(pointer));
    }
  }
}

// COUNT ROUNDS MOST_BYTES. It needs GPUSIM_SHARED. What the runtimes take at start is left out.
static void race(char** arguments) {
  const size_t count = number(arguments[0]);
  struct gpusim_counters before, after;
  gather(count);
  for (unsigned i = 0; i < count; i++) spawn(racer, i, arguments);
  meet();
  gpusim_read_shared(0, &before);
  for (size_t i = 0; i <= number(arguments[1]); i++) meet();
  for (size_t i = 0; i < count; i++) CHECK(status_of(-1));
  gpusim_read_shared(0, &after);
  note(after.peak_bytes - before.bytes, "peak");
  note_counts();
}

static void arrival(unsigned seed, char** arguments) {
  (void)seed;
  meet();
  CHECK(gpu_use(0));
  try_alloc(number(arguments[1]));
  meet();
}

// COUNT BYTES: all start at once, and hold BYTES until the last has asked.
static void throng(char** arguments) {
  const size_t count = number(arguments[0]);
  gather(count);
  for (unsigned i = 0; i < count; i++) spawn(arrival, i, arguments);
  meet();
  meet();
  for (size_t i = 0; i < count; i++) CHECK(status_of(-1));
  note_counts();
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario all[] = {{"strike", strike}, {"race", race}, {"throng", throng}};
  return run_scenario(argv, all, COUNT(all));
}
