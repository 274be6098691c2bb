// Exit, fork, exec, and memory shared with another process.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/device.h"

enum { OWN_STATUS = 7 };
static void* held;

static void free_held(void) {
  if (!held) return;
  say(gpu_free(held), "late_free");
  void* pointer = NULL;
  say(gpu_alloc(&pointer, 2 * MIB), "late_alloc");
  say(gpu_free(pointer), "last_free");
}

// This is how a C++ static object's destructor is registered.
__attribute__((constructor)) static void construct_static(void) { CHECK(atexit(free_held)); }

static void free_in_static_destructor(char** arguments) {
  (void)arguments;
  start_device(0);
  churn(MIB, 1);  // HIP 5.2 hangs if its very first free is in a destructor
  held = must_alloc(MIB);
  exit(OWN_STATUS);
}

static atomic_int rounds;

static void* allocate_forever(void* bytes) {
  CHECK(gpu_use(0));
  for (;; rounds++) {
    void* pointer = NULL;
    if (gpu_alloc(&pointer, (size_t)bytes) == GPU_OK) gpu_free(pointer);
  }
  return NULL;
}

static void exit_while_allocating(char** arguments) {
  (void)arguments;
  start_device(0);
  for (size_t i = 1; i <= 4; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, allocate_forever, (void*)(i * MIB)));
  }
  while (rounds < 500) usleep(1000);
  exit(OWN_STATUS);
}

static void await_child(pid_t child) {
  int status = 0;
  REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
  say(status, "child_status");
  note(child, "child");
}

// WHEN ("before" or "after" using the GPU) and WHAT the child does ("exit", "exec", "allocate" or
// "try-to-allocate").
static void fork_child(char** arguments) {
  bool before = is(arguments[0], "before");
  if (!before) {
    start_device(0);
    churn(4 * MIB, 1);
    must_alloc(2 * MIB);
  }
  pid_t child = fork();
  if (child == 0) {
    if (is(arguments[1], "exec")) CHECK(execlp("true", "true", NULL));
    if (is(arguments[1], "allocate")) {
      start_device(0);
      must_alloc(8 * MIB);
    }
    if (is(arguments[1], "try-to-allocate")) say(gpu_alloc(&(void*){NULL}, 8 * MIB), "child_alloc");
    exit(0);
  }
  await_child(child);
  if (before) {
    start_device(0);
    churn(4 * MIB, 1);
    must_alloc(2 * MIB);
  }
  say(holds_data(must_alloc(4 * MIB), 4 * MIB), "works");
  note_driver("end");
}

enum { SHARED_BUFFERS = 4 };

// FILE for the handles, and LD_PRELOAD for the reader.
static void share(char** arguments) {
  start_device(0);
  churn(256, 1);
  void* buffers[SHARED_BUFFERS];
  struct gpu_ipc_handle handles[SHARED_BUFFERS];
  for (int i = 0; i < SHARED_BUFFERS; i++) {
    int value = i + 1;
    buffers[i] = must_alloc(256);
    CHECK(gpu_write(buffers[i], &value, sizeof value));
    CHECK(gpu_ipc_export(&handles[i], buffers[i]));
  }
  CHECK(gpu_wait());
  FILE* file = fopen(arguments[0], "wb");
  REQUIRE(file && fwrite(handles, sizeof handles, 1, file) == 1);
  CHECK(fclose(file));

  CHECK(setenv("LD_PRELOAD", arguments[1], 1));
  pid_t child = fork();
  if (child == 0) CHECK(execl("/proc/self/exe", "processes", "read-shared", arguments[0], NULL));
  await_child(child);
  for (int i = 0; i < SHARED_BUFFERS; i++) CHECK(gpu_free(buffers[i]));
}

// FILE
static void read_shared(char** arguments) {
  start_device(0);
  struct gpu_ipc_handle handles[SHARED_BUFFERS];
  FILE* file = fopen(arguments[0], "rb");
  REQUIRE(file && fread(handles, sizeof handles, 1, file) == 1);
  CHECK(fclose(file));
  for (int i = 0; i < SHARED_BUFFERS; i++) {
    void* pointer = NULL;
    int value = 0;
    CHECK(gpu_ipc_open(&pointer, &handles[i]));
    CHECK(gpu_read(&value, pointer, sizeof value));
    CHECK(gpu_ipc_close(pointer));
    say(value, "buffer%d", i);
  }
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"free-in-static-destructor", free_in_static_destructor},
      {"exit-while-allocating", exit_while_allocating},
      {"fork", fork_child},
      {"share", share},
      {"read-shared", read_shared},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
