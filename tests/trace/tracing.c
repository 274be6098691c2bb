// What a program may do to the trace that is being written for it.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/device.h"

// Enough to make the file grow more than once.
enum { MANY_PAIRS = 10000 };

static void reuse_descriptors(char** arguments) {
  (void)arguments;
  start_device(0);
  churn(KIB, 1);
  for (int file = 3; file < 1024; file++) close(file);
  int last = 0;
  for (int n = 0; n < 200; n++) last = open("own", O_RDWR | O_CREAT, 0600);
  say(last, "last_descriptor");
  churn(KIB, MANY_PAIRS);
  struct stat status;
  for (int file = 3; file <= last; file++) CHECK(fstat(file, &status));
}

// The largest file that it may write, or 0.
static void keep_errno(char** arguments) {
  start_device(0);
  const struct rlimit limit = {number(arguments[0]), number(arguments[0])};
  if (limit.rlim_max != 0) CHECK(setrlimit(RLIMIT_FSIZE, &limit));
  int changes = 0;
  for (int n = 0; n < MANY_PAIRS; n++) {
    errno = EDOM;
    churn(KIB, 1);
    changes += errno != EDOM;
  }
  say(changes, "errno_changes");
}

static void* allocate_in_thread(void* bytes) {
  CHECK(gpu_use(0));
  note(syscall(SYS_gettid), "thread.%zu", (size_t)bytes);
  churn((size_t)bytes, MANY_PAIRS / 4);
  return NULL;
}

static void four_threads(char** arguments) {
  (void)arguments;
  start_device(0);
  pthread_t threads[4];
  for (size_t i = 0; i < COUNT(threads); i++) {
    CHECK(pthread_create(&threads[i], NULL, allocate_in_thread, (void*)((i + 1) * KIB)));
  }
  for (size_t i = 0; i < COUNT(threads); i++) CHECK(pthread_join(threads[i], NULL));
}

// A cache hit is no cancellation point, even when the file grows.
static void* allocate_while_cancelled(void* has_finished) {
  CHECK(gpu_use(0));
  churn(KIB, 2);
  CHECK(pthread_cancel(pthread_self()));
  churn(KIB, MANY_PAIRS);
  *(bool*)has_finished = true;
  pthread_testcancel();
  return NULL;
}

static void cancel_thread(char** arguments) {
  (void)arguments;
  start_device(0);
  pthread_t thread;
  bool has_finished = false;
  CHECK(pthread_create(&thread, NULL, allocate_while_cancelled, &has_finished));
  CHECK(pthread_join(thread, NULL));
  say(has_finished, "has_finished");
}

static void free_on_streams(char** arguments) {
  (void)arguments;
  start_device(0);
  const gpu_stream streams[] = {must_create_stream(), must_create_stream()};
  for (size_t n = 0; n < 3; n++) {
    CHECK(gpu_free_with("cuMemFreeAsync", must_alloc(KIB), streams[n % 2]));
  }
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"reuse-descriptors", reuse_descriptors}, {"keep-errno", keep_errno},
      {"four-threads", four_threads},           {"cancel-thread", cancel_thread},
      {"free-on-streams", free_on_streams},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
