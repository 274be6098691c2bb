// What the preload costs a process that uses no GPU. Prints one line of JSON.
//
//     bystander start LIBRARY RUNS    starts itself without and with the preload, in turn
//     bystander dlsym                 times look-ups, with whatever preload it was given
#define _GNU_SOURCE
#include <dlfcn.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>

enum { MOST_RUNS = 1000 };

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int compare(const void* left, const void* right) {
  const double a = *(const double*)left, b = *(const double*)right;
  return (a > b) - (a < b);
}

static double median(double* values, int count) {
  qsort(values, count, sizeof *values, compare);
  return values[count / 2];
}

static double time_start(char* program, char* variable) {
  char* arguments[] = {program, NULL};
  char* environment[] = {variable, "VRAMSHIM_LIMIT=8GiB", NULL};
  const double start = now_ns();
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, program, NULL, NULL, arguments, environment) != 0) exit(1);
  if (waitpid(child, &status, 0) != child || status != 0) exit(1);
  return now_ns() - start;
}

static void measure_start(char* program, const char* library, int runs) {
  static double without[MOST_RUNS], with[MOST_RUNS];
  char* preload = NULL;
  if (runs < 1 || runs > MOST_RUNS || asprintf(&preload, "LD_PRELOAD=%s", library) < 0) exit(2);
  for (int i = 0; i < runs; i++) {
    without[i] = time_start(program, "LD_PRELOAD=");
    with[i] = time_start(program, preload);
  }
  free(preload);
  printf("{\"without\": %.0f, \"with\": %.0f}\n", median(without, runs), median(with, runs));
}

// The best of many short batches, since a few nanoseconds of difference are sought.
static double time_dlsym(void* handle, const char* name) {
  enum { BATCHES = 100, CALLS = 1000 };
  double best = 1e18;
  for (int batch = 0; batch < BATCHES; batch++) {
    const double start = now_ns();
    for (int i = 0; i < CALLS; i++) {
      if (dlsym(handle, name) == NULL) exit(1);
    }
    const double each = (now_ns() - start) / CALLS;
    if (each < best) best = each;
  }
  return best;
}

int main(int argc, char** argv) {
  if (argc == 1) return 0;
  if (argc == 4 && strcmp(argv[1], "start") == 0) {
    measure_start(argv[0], argv[2], atoi(argv[3]));
  } else if (argc == 2 && strcmp(argv[1], "dlsym") == 0) {
    printf("{\"handle\": %.2f, \"default\": %.2f}\n",
           time_dlsym(dlopen("libm.so.6", RTLD_NOW), "cos"), time_dlsym(RTLD_DEFAULT, "getpid"));
  } else {
    return 2;
  }
  return 0;
}
