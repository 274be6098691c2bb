#include "host_memory.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/scenario.h"

static size_t heap_bytes(void) {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Simulated device memory is shared memory, and so is left out.
static size_t private_resident_bytes(void) {
  size_t resident = 0, shared = 0;
  FILE* file = fopen("/proc/self/statm", "re");
  REQUIRE(file && fscanf(file, "%*u %zu %zu", &resident, &shared) == 2);
  CHECK(fclose(file));
  return (resident - shared) * (size_t)getpagesize();
}

static bool is_the_shims(const char* thread) {
  char path[300], name[16] = "";
  snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread);
  FILE* file = fopen(path, "re");  // it may have just ended
  if (!file) return false;
  const bool is_named = fgets(name, sizeof name, file) && strncmp(name, "vramshim", 8) == 0;
  CHECK(fclose(file));
  return is_named;
}

// Not the simulator's, which starts more whenever more streams are busy at once than ever before.
static size_t thread_count(void) {
  size_t count = 0;
  DIR* folder = opendir("/proc/self/task");
  REQUIRE(folder);
  for (const struct dirent* entry; (entry = readdir(folder));) count += is_the_shims(entry->d_name);
  CHECK(closedir(folder));
  return count;
}

static struct {
  const char* name;
  size_t (*read)(void);
  size_t sums[2];
} gauges[] = {
    {"heap", heap_bytes, {0}},
    {"resident", private_resident_bytes, {0}},
    {"threads", thread_count, {0}},
};
static size_t samples[2];

void sample_host(double progress) {
  const bool is_late = progress >= 0.75;
  if (!is_late && (progress < 0.25 || progress >= 0.5)) return;
  for (size_t i = 0; i < COUNT(gauges); i++) gauges[i].sums[is_late] += gauges[i].read();
  samples[is_late]++;
}

void note_host(void) {
  if (!samples[0] || !samples[1]) return;
  for (size_t i = 0; i < COUNT(gauges); i++) {
    note(gauges[i].sums[0] / samples[0], "%s.early", gauges[i].name);
    note(gauges[i].sums[1] / samples[1], "%s.late", gauges[i].name);
  }
}
