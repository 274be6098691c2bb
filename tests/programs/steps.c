// Runs each argument as one step, in order, starting on device 0:
//
//     steps "alloc a 4096" "free a" "driver end"
//
// The table at the bottom lists the steps. Those that may fail print the vendor's code.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/device.h"

static struct buffer {
  const char* name;
  void* pointer;
  size_t bytes;
} buffers[1024];

static gpu_stream stream;

static struct buffer* named(const char* name) {
  REQUIRE(name);
  struct buffer* buffer = buffers;
  while (buffer->name && !is(name, buffer->name)) REQUIRE(++buffer < buffers + COUNT(buffers));
  buffer->name = name;
  return buffer;
}

static void allocate(const char* name, size_t bytes) {
  struct buffer* buffer = named(name);
  buffer->bytes = bytes;
  buffer->pointer = buffer;  // to see whether a failure overwrites it
  int code = gpu_alloc(&buffer->pointer, bytes);
  say(code, "%s", name);
  if (code) say(buffer->pointer == NULL, "%s.null", name);
  note((size_t)buffer->pointer, "%s.address", name);
}

static void alloc(char** word) { allocate(word[0], number(word[1])); }

static void alloc_rest(char** word) {
  size_t free_bytes = 0, total = 0;
  CHECK(gpu_memory_info(&free_bytes, &total));
  note(free_bytes, "%s.bytes", word[0]);
  allocate(word[0], free_bytes);
}

static void pitched(char** word) {
  struct buffer* buffer = named(word[0]);
  size_t pitch = 0, height = number(word[2]);
  int code = gpu_alloc_pitched(&buffer->pointer, &pitch, number(word[1]), height);
  buffer->bytes = pitch * height;
  say(code, "%s", word[0]);
  if (!code) say((long long)pitch, "%s.pitch", word[0]);
  note((size_t)buffer->pointer, "%s.address", word[0]);
}

static void release(char** word) { say(gpu_free(named(word[0])->pointer), "%s.free", word[0]); }
static void pairs(char** word) { churn(number(word[0]), number(word[1])); }

static void tiles(char** word) {
  static void* held[1024];
  const size_t least = number(word[0]), most = number(word[1]), count = number(word[2]);
  REQUIRE(count <= COUNT(held));
  unsigned seed = 1;
  for (size_t oldest = 0, next = 0; next < count; next++) {
    const size_t bytes = least + (size_t)rand_r(&seed) % (most - least);
    while (gpu_alloc(&held[next], bytes) != GPU_OK) {
      REQUIRE(oldest < next);
      CHECK(gpu_free(held[oldest++]));
    }
  }
}

static void touch(char** word) {
  struct buffer* buffer = named(word[0]);
  say(holds_data(buffer->pointer, buffer->bytes), "%s.works", word[0]);
}

static void poke(char** word) {
  CHECK(gpu_write((char*)named(word[0])->pointer + number(word[1]), "", 1));
}

static void export_ipc(char** word) {
  struct gpu_ipc_handle handle;
  CHECK(gpu_ipc_export(&handle, named(word[0])->pointer));
}

static void info(char** word) {
  size_t free_bytes = 0, total = 0, device_total = 0;
  int device = 0;
  CHECK(gpu_current(&device));
  CHECK(gpu_memory_info(&free_bytes, &total));
  CHECK(gpu_total_memory(&device_total, device));
  note(free_bytes, "%s.free", word[0]);
  note(total, "%s.total", word[0]);
  note(device_total, "%s.device_total", word[0]);
}

static void driver(char** word) { note_driver(word[0]); }
static void last_error(char** word) { say(gpu_last_error(), "%s", word[0]); }
static void use(char** word) { start_device((int)number(word[0])); }
static void reset(char** word) { say(gpu_reset(), "%s", word[0]); }

static void fail(char** word) {
  gpusim_fail(word[0], 0, (int)number(word[1]), (int)number(word[2]));
}

static void begin_capture(char** word) {
  stream = must_create_stream();
  CHECK(gpu_capture_begin(stream, number(word[0])));
}

static void end_capture(char** word) { say(gpu_capture_end(stream), "%s", word[0]); }
static void change_folder(char** word) { CHECK(chdir(word[0])); }
static void set_variable(char** word) { CHECK(setenv(word[0], word[1], 1)); }
static void clear_variables(char** word) { CHECK(word[0] ? unsetenv(word[0]) : clearenv()); }
static void sleep_for(char** word) { usleep(number(word[0]) * 1000); }
static void quit(char** word) { _exit((int)number(word[0])); }

static void create_file(char** word) {
  FILE* file = fopen(word[0], "w");
  REQUIRE(file);
  CHECK(fclose(file));
}

static void await_file(char** word) {
  for (int waited = 0; access(word[0], F_OK) != 0; waited++) {
    REQUIRE(waited < 30000);
    usleep(1000);
  }
}

static const struct scenario steps[] = {
    {"alloc", alloc},            // NAME BYTES
    {"alloc-rest", alloc_rest},  // NAME: all the memory that is reported free
    {"pitched", pitched},        // NAME WIDTH HEIGHT
    {"free", release},           // NAME
    {"pairs", pairs},            // BYTES COUNT: allocations, each freed before the next
    {"tiles", tiles},        // LEAST MOST COUNT: random sizes, and the oldest goes at each refusal
    {"touch", touch},        // NAME: write and read both ends
    {"poke", poke},          // NAME OFFSET: write one zero
    {"export", export_ipc},  // NAME
    {"info", info},          // LABEL: free and total memory, as the program sees them
    {"driver", driver},      // LABEL: the simulator's counters
    {"last-error", last_error},     // LABEL
    {"use", use},                   // DEVICE
    {"reset", reset},               // LABEL
    {"fail", fail},                 // FUNCTION COUNT CODE: have the simulator fail calls
    {"capture", begin_capture},     // MODE
    {"end-capture", end_capture},   // LABEL
    {"chdir", change_folder},       // FOLDER
    {"setenv", set_variable},       // NAME VALUE
    {"unsetenv", clear_variables},  // NAME, or nothing for all
    {"sleep", sleep_for},           // MILLISECONDS
    {"_exit", quit},                // STATUS: end without exit handlers
    {"create", create_file},        // FILE
    {"await", await_file},          // FILE
};

int main(int argc, char** argv) {
  bool started = false;
  for (int i = 1; i < argc; i++) {
    char* text = strdup(argv[i]);  // kept, since buffers are named by its words
    REQUIRE(text);
    char* words[8] = {argv[0]};
    for (size_t n = 1; n + 1 < COUNT(words); n++) words[n] = strtok(n == 1 ? text : NULL, " ");
    // Leading setenv and unsetenv steps come before the first GPU call.
    if (!started && !is(words[1], "setenv") && !is(words[1], "unsetenv")) {
      start_device(0);
      started = true;
    }
    if (run_scenario(words, steps, COUNT(steps)) != 0) return 2;
  }
  return 0;
}
