// Replays an allocation trace with plain allocations and frees:
//
//     replay FILE REPEATS
//
// A line is `a ID BYTES STREAM`, `f ID STREAM` or a `#` comment. Streams are ignored, and what a
// replay leaves allocated is freed before the next. Replay N prints N.allocations, and from the
// simulator N.driver_allocations and N.peak (the most bytes held since the program began).
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/device.h"

enum { MAX_ID = 1 << 20 };
static void* buffers[MAX_ID];

static size_t next_number(void) { return number(strtok(NULL, " \t\r\n")); }

static void free_buffer(size_t id) {
  CHECK(gpu_free(buffers[id]));
  buffers[id] = NULL;
}

static long long replay(FILE* trace) {
  long long allocations = 0;
  size_t highest_id = 0, capacity = 0;
  char* line = NULL;
  while (getline(&line, &capacity, trace) > 0) {
    const char* operation = strtok(line, " \t\r\n");
    if (!operation || operation[0] == '#') continue;
    size_t id = next_number();
    REQUIRE(id < MAX_ID);
    if (is(operation, "a")) {
      REQUIRE(!buffers[id]);
      buffers[id] = must_alloc(next_number());
      allocations++;
      if (id > highest_id) highest_id = id;
    } else {
      REQUIRE(is(operation, "f") && buffers[id]);
      free_buffer(id);
    }
  }
  free(line);
  for (size_t id = 0; id <= highest_id; id++) {
    if (buffers[id]) free_buffer(id);
  }
  return allocations;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s FILE REPEATS\n", argv[0]);
    return 2;
  }
  FILE* trace = fopen(argv[1], "r");
  REQUIRE(trace);
  start_device(0);
  for (size_t n = 1; n <= number(argv[2]); n++) {
    CHECK(fseek(trace, 0, SEEK_SET));
    unsigned long long before = driver_counters(0).allocations;
    say(replay(trace), "%zu.allocations", n);
    note(driver_counters(0).allocations - before, "%zu.driver_allocations", n);
    note(driver_counters(0).peak_bytes, "%zu.peak", n);
  }
  return fclose(trace);
}
