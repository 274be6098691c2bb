// Steps that call vramshim's C API. Each prints its code under its label.
#include <dlfcn.h>
#include <stdlib.h>

#include "script.h"

static int device_of(const char* word) {
  return is(word, "pinned") ? VRAMSHIM_PINNED_HOST : (int)number(word);
}

static void report_stats(const char* label, int code, const vramshim_stats* stats) {
  say(code, "%s", label);
  note(stats->used_bytes, "%s.used", label);
  note(stats->idle_bytes, "%s.idle", label);
  note(stats->largest_free_bytes, "%s.largest", label);
  note(stats->unassigned_bytes, "%s.unassigned", label);
  note(stats->reserved_bytes, "%s.reserved", label);
  note(stats->limit_bytes, "%s.limit", label);
  note(stats->device_free_bytes, "%s.device_free", label);
  note(stats->device_total_bytes, "%s.device_total", label);
}

static void device_stats(char** word) {
  vramshim_stats stats = {0};
  report_stats(word[0], vramshim_device_stats(gpu_api, device_of(word[1]), &stats), &stats);
}

static void stream_stats(char** word) {
  vramshim_stats stats = {0};
  report_stats(word[0], vramshim_stream_stats(gpu_api, handle_of(word[1]), &stats), &stats);
}

static void stats_by_dlsym(char** word) {
  int (*read_stats)(int, int, vramshim_stats*) = dlsym(RTLD_DEFAULT, "vramshim_device_stats");
  vramshim_stats stats = {0};
  say(read_stats != NULL, "%s.found", word[0]);
  if (read_stats) report_stats(word[0], read_stats(gpu_api, 0, &stats), &stats);
}

static void release(char** word) {
  uint64_t freed = 0;
  int code = is(word[1], "all")      ? vramshim_release_all(&freed)
             : is(word[1], "device") ? vramshim_release_device(gpu_api, device_of(word[2]), &freed)
                                     : vramshim_release_stream(gpu_api, handle_of(word[2]), &freed);
  say(code, "%s", word[0]);
  note(freed, "%s.freed", word[0]);
}

static void check_now(char** word) { say(vramshim_check_now(), "%s", word[0]); }

static void find(char** word) {
  vramshim_allocation found = {0};
  say(vramshim_find((char*)handle_of(word[1]) + number(word[2]), &found), "%s", word[0]);
  note((size_t)found.base, "%s.base", word[0]);
  note(found.size, "%s.size", word[0]);
  note((size_t)found.stream, "%s.stream", word[0]);
  say(found.api == gpu_api, "%s.same_api", word[0]);
  say(found.device, "%s.device", word[0]);
}

static void record(char** word) {
  struct thing* buffer = named(word[0]);
  char* middle = buffer->handle ? (char*)buffer->handle + buffer->bytes / 2 : NULL;
  say(vramshim_record_stream(middle, handle_of(word[1])), "%s.record", word[0]);
}

static void scope(char** word) {
  vramshim_scope* begun = NULL;
  CHECK(vramshim_scope_begin(gpu_api, handle_of(word[1]), &begun));
  named(word[0])->handle = begun;
}

static void scratch(char** word) {
  struct thing* buffer = new_buffer(word[0], word[1]);
  report_buffer(buffer,
                vramshim_scope_allocate(handle_of(word[2]), buffer->bytes, &buffer->handle));
}

static void end_scope(char** word) { CHECK(vramshim_scope_end(handle_of(word[0]))); }

static void bad_arguments(char** word) {
  vramshim_stats stats;
  vramshim_allocation found;
  vramshim_scope* begun = NULL;
  void* pointer = NULL;
  say(vramshim_device_stats(7, 0, &stats), "stats_of_unknown_api");
  say(vramshim_device_stats(!gpu_api, 0, &stats), "stats_of_absent_api");
  say(vramshim_device_stats(gpu_api, 99, &stats), "stats_of_unknown_device");
  say(vramshim_device_stats(gpu_api, -2, &stats), "stats_of_negative_device");
  say(vramshim_device_stats(gpu_api, 0, NULL), "stats_to_null");
  say(vramshim_stream_stats(7, NULL, &stats), "stream_stats_of_unknown_api");
  say(vramshim_stream_stats(gpu_api, NULL, NULL), "stream_stats_to_null");
  say(vramshim_release_device(gpu_api, 99, NULL), "release_of_unknown_device");
  say(vramshim_release_stream(7, NULL, NULL), "release_of_unknown_api");
  say(vramshim_find(NULL, &found), "find_null");
  say(vramshim_find((void*)word, &found), "find_host_memory");
  say(vramshim_find(must_alloc(MIB), NULL), "find_to_null");
  say(vramshim_record_stream((void*)word, NULL), "record_host_memory");
  say(vramshim_scope_begin(7, NULL, &begun), "scope_of_unknown_api");
  say(vramshim_scope_begin(gpu_api, NULL, NULL), "scope_to_null");
  say(vramshim_scope_allocate(NULL, MIB, &pointer), "allocate_in_null_scope");
  say(vramshim_scope_end(NULL), "end_null_scope");
  CHECK(vramshim_scope_begin(gpu_api, NULL, &begun));
  say(vramshim_scope_allocate(begun, MIB, NULL), "allocate_to_null");
  CHECK(vramshim_scope_end(begun));
  CHECK(vramshim_release_all(NULL));
}

// DEVICE may be "pinned".
const struct scenario api_steps[] = {
    {"stats", device_stats},             // LABEL DEVICE
    {"stream-stats", stream_stats},      // LABEL STREAM
    {"stats-by-dlsym", stats_by_dlsym},  // LABEL
    {"release", release},                // LABEL, then: all | device DEVICE | stream STREAM
    {"find", find},                      // LABEL NAME OFFSET
    {"record", record},                  // NAME STREAM: by a pointer to its middle
    {"scope", scope},                    // NAME STREAM
    {"scratch", scratch},                // NAME BYTES SCOPE
    {"end", end_scope},                  // SCOPE
    {"check-now", check_now},            // LABEL
    {"bad-arguments", bad_arguments},
    {NULL, NULL},
};
