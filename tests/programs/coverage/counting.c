// What each allocation call is charged, when it is refused, and when the cache makes way for it.
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "coverage.h"

static void note_both(const char* name, const char* moment) {
  char label[96];
  snprintf(label, sizeof label, "%s.%s", name, moment);
  note_charge(label);
  note(ledger(VRAMSHIM_PINNED_HOST).reserved_bytes, "%s.pinned", label);
}

static void try_path(const struct path* path, size_t bytes, const char* moment) {
  void* memory = NULL;
  int code = path->allocate(&memory, bytes);
  say(code, "%s.%s", path->name, moment);
  say(gpu_last_error(), "%s.%s.last_error", path->name, moment);
  note_both(path->name, moment);
  if (code == GPU_OK) CHECK(path->free(memory));
  settle();
}

// PATH... Ends holding 32 MiB from each.
void each_path(char** arguments) {
  start_device(0);
  the_stream();
  for (char** name = arguments; *name; name++) {
    try_path(path_named(*name), 64 * MIB, "small");
    note_both(*name, "freed");
    try_path(path_named(*name), 2 * GIB, "large");
  }
  note_driver("end");
  for (char** name = arguments; *name; name++) {
    void* memory = NULL;
    CHECK(path_named(*name)->allocate(&memory, 32 * MIB));
  }
}

// BYTES PATH... Before each, idle blocks fill 1 GiB.
void make_room(char** arguments) {
  start_device(0);
  the_stream();
  for (char** name = arguments + 1; *name; name++) {
    void* blocks[4];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = must_alloc(256 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) CHECK(gpu_free(blocks[i]));
    note(ledger(0).idle_bytes, "%s.idle", *name);
    try_path(path_named(*name), number(arguments[0]), "asked");
  }
  note_driver("end");
}

// PATH... Each holds twice as much as the one before, so that a figure names those that survive.
void reset_holding(char** arguments) {
  start_device(0);
  for (int i = 0; arguments[i]; i++) {
    void* memory = NULL;
    CHECK(path_named(arguments[i])->allocate(&memory, 4 * MIB << i));
  }
  CHECK(gpu_wait());
  CHECK(gpu_reset());
  note_charge("after");
}

static _Noreturn void export_until_closed(int socket) {
  struct gpu_ipc_handle handle;
  start_device(0);
  CHECK(gpu_ipc_export(&handle, must_alloc(600 * MIB)));
  REQUIRE(write(socket, &handle, sizeof handle) == sizeof handle);
  REQUIRE(read(socket, &handle, 1) == 0);
  _exit(0);
}

void import_memory(char** arguments) {
  (void)arguments;
  int sockets[2];
  CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
  pid_t exporter = fork();
  REQUIRE(exporter >= 0);
  close(sockets[exporter == 0 ? 0 : 1]);
  if (exporter == 0) export_until_closed(sockets[1]);

  struct gpu_ipc_handle handle;
  void *imported = NULL, *own = NULL;
  start_device(0);
  REQUIRE(read(sockets[0], &handle, sizeof handle) == sizeof handle);
  CHECK(gpu_ipc_open(&imported, &handle));
  say(holds_data(imported, 600 * MIB), "works");
  note_charge("opened");
  say(gpu_alloc(&own, 600 * MIB), "own");
  CHECK(gpu_ipc_close(imported));
  note_charge("closed");
  close(sockets[0]);
  int status = 0;
  REQUIRE(waitpid(exporter, &status, 0) == exporter && status == 0);
}

void device_sizes(char** arguments) {
  (void)arguments;
  for (int device = 0; device < 2; device++) {
    size_t bytes = 0;
    CHECK(gpu_use(1 - device));
    CHECK(gpu_total_memory(&bytes, device));
    note(bytes, "%d.total_from_other_device", device);
    CHECK(gpu_use(device));
    size_t free_bytes = 0;
    CHECK(gpu_memory_info(&free_bytes, &bytes));
    note(bytes, "%d.info", device);
    note(free_bytes, "free.%d", device);
    note_sizes(device);
  }
}
