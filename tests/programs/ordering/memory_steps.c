// Steps that allocate, free and look at memory. Those that may fail print the vendor's code.
#include <stdlib.h>
#include <string.h>

#include "script.h"

static void alloc(char** word) {
  struct thing* buffer = new_buffer(word[0], word[1]);
  report_buffer(buffer, gpu_alloc(&buffer->handle, buffer->bytes));
}

static void alloc_async(char** word) {
  struct thing* buffer = new_buffer(word[0], word[1]);
  report_buffer(buffer, gpu_alloc_async(&buffer->handle, buffer->bytes, handle_of(word[2])));
}

static void from_pool(char** word) {
  struct thing* buffer = new_buffer(word[0], word[1]);
  report_buffer(buffer, gpu_pool_alloc(&buffer->handle, buffer->bytes, handle_of(word[3]),
                                       handle_of(word[2])));
}

static void managed(char** word) {
  struct thing* buffer = new_buffer(word[0], word[1]);
  report_buffer(buffer, gpu_alloc_managed(&buffer->handle, buffer->bytes));
}

static void pitched(char** word) {
  struct thing* buffer = named(word[0]);
  size_t pitch = 0, height = number(word[2]);
  report_buffer(buffer, gpu_alloc_pitched(&buffer->handle, &pitch, number(word[1]), height));
  buffer->bytes = pitch * height;
}

static void pin(char** word) {
  struct thing* buffer = new_buffer(word[0], word[1]);
  buffer->on_host = true;
  int code = gpu_pin(&buffer->handle, buffer->bytes, word[2] ? number(word[2]) : 0);
  report_buffer(buffer, code);
  if (code) return;
  unsigned flags = 0;
  CHECK(gpu_pinned_flags(&flags, buffer->handle));
  say(flags, "%s.flags", word[0]);
}

static void release(char** word) {
  struct thing* buffer = named(word[0]);
  CHECK(buffer->on_host ? gpu_unpin(buffer->handle) : gpu_free(buffer->handle));
}

static void free_async(char** word) {
  CHECK(gpu_free_async(handle_of(word[0]), handle_of(word[1])));
}

static void try_free(char** word) {
  char* pointer = (char*)handle_of(word[1]) + number(word[2]);
  say(word[3] ? gpu_free_async(pointer, handle_of(word[3])) : gpu_free(pointer), "%s", word[0]);
}

static void write_zeros(char** word) {
  struct thing* buffer = named(word[0]);
  char* start = (char*)buffer->handle + number(word[1]);
  if (buffer->on_host) {
    memset(start, 0, number(word[2]));
  } else {
    CHECK(gpu_fill_async(start, 0, number(word[2]), handle_of(word[3])));
  }
}

static void set(char** word) {
  struct thing* buffer = named(word[0]);
  const int value = (int)number(word[1]);
  if (buffer->on_host) {
    memset(buffer->handle, value, buffer->bytes);
  } else {
    CHECK(gpu_fill_async(buffer->handle, value, buffer->bytes, handle_of(word[2])));
  }
}

static void copy(char** word) {
  struct thing* to = named(word[0]);
  CHECK(gpu_copy_async(to->handle, handle_of(word[1]), to->bytes, handle_of(word[2])));
}

static void read_back(char** word) {
  struct thing* buffer = named(word[1]);
  unsigned char* data = malloc(buffer->bytes);
  REQUIRE(data);
  if (buffer->on_host) {
    memcpy(data, buffer->handle, buffer->bytes);
  } else {
    CHECK(gpu_read(data, buffer->handle, buffer->bytes));
  }
  say(memcmp(data, data + 1, buffer->bytes - 1) == 0 ? data[0] : -1, "%s", word[0]);
  free(data);
}

static void chunk(char** word) {
  const struct range range = driver_range(handle_of(word[0]));
  note((size_t)range.base, "%s.chunk", word[0]);
  note(range.bytes, "%s.chunk_bytes", word[0]);
}

static void export_ipc(char** word) {
  struct gpu_ipc_handle handle;
  say(gpu_ipc_export(&handle, handle_of(word[0])), "%s.export", word[0]);
}

static void info(char** word) {
  size_t free_bytes = 0, total = 0;
  CHECK(gpu_memory_info(&free_bytes, &total));
  note(free_bytes, "%s.free", word[0]);
}

static void driver(char** word) { note_driver(word[0]); }

static void pinned(char** word) {
  struct gpusim_counters now;
  gpusim_read_counters(GPUSIM_PINNED_HOST, &now);
  note(now.allocations, "%s.allocations", word[0]);
  note(now.bytes, "%s.bytes", word[0]);
}

static void last_error(char** word) { say(gpu_last_error(), "%s", word[0]); }
static void pool(char** word) { CHECK(gpu_pool_create(&named(word[0])->handle)); }
static void default_pool(char** word) { CHECK(gpu_default_pool(&named(word[0])->handle)); }
static void select_pool(char** word) { CHECK(gpu_pool_select(handle_of(word[0]))); }

static void keep_all(char** word) { CHECK(gpu_pool_keep_all(handle_of(word[0]))); }

static void pool_used(char** word) {
  uint64_t bytes = 0;
  CHECK(gpu_pool_used(&bytes, handle_of(word[1])));
  say((long long)bytes, "%s", word[0]);
}

// BYTES may be "rest", for all the memory that is reported free.
const struct scenario memory_steps[] = {
    {"alloc", alloc},                // NAME BYTES
    {"async", alloc_async},          // NAME BYTES STREAM
    {"from-pool", from_pool},        // NAME BYTES STREAM POOL
    {"managed", managed},            // NAME BYTES
    {"pitched", pitched},            // NAME WIDTH HEIGHT
    {"pin", pin},                    // NAME BYTES [FLAGS]
    {"free", release},               // NAME
    {"free-async", free_async},      // NAME STREAM
    {"try-free", try_free},          // LABEL NAME OFFSET [STREAM]
    {"write", write_zeros},          // NAME OFFSET BYTES STREAM
    {"set", set},                    // NAME VALUE STREAM
    {"copy", copy},                  // TO FROM STREAM
    {"read", read_back},             // LABEL NAME: the value of every byte, or -1 if they differ
    {"chunk", chunk},                // NAME: the driver's allocation that holds it
    {"export", export_ipc},          // NAME
    {"info", info},                  // LABEL: free memory, as the program sees it
    {"driver", driver},              // LABEL: the simulator's counters for this device
    {"pinned", pinned},              // LABEL: those for pinned memory, the runtime's own included
    {"last-error", last_error},      // LABEL
    {"pool", pool},                  // NAME
    {"default-pool", default_pool},  // NAME
    {"select-pool", select_pool},    // POOL
    {"keep-all", keep_all},          // POOL: give it no release threshold
    {"pool-used", pool_used},        // LABEL POOL
    {NULL, NULL},
};
