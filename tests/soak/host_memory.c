#include "host_memory.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "common/scenario.h"

static size_t heap_bytes(void) {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// What a simulator allocates is left out, since a long-lived block gets more and more of its pages
// written. Both keep that memory out of core dumps, which smaps shows as "dd".
static size_t private_resident_bytes(void) {
  size_t total_kib = 0, kib = 0;
  FILE* file = fopen("/proc/self/smaps", "re");
  REQUIRE(file);
  for (char line[512]; fgets(line, sizeof line, file);) {
    if (sscanf(line, "Anonymous: %zu", &kib) == 1) continue;
    if (strncmp(line, "VmFlags:", 8) == 0 && !strstr(line, " dd")) total_kib += kib;
  }
  CHECK(fclose(file));
  return total_kib << 10;
}

// A simulator starts more threads whenever more streams are busy at once than ever before.
static bool is_counted(const char* thread) {
  char path[300], name[16] = "";
  snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread);
  FILE* file = fopen(path, "re");  // it may have just ended
  if (!file) return false;
  const bool is_other = fgets(name, sizeof name, file) && strcmp(name, "gpusim\n") != 0;
  CHECK(fclose(file));
  return is_other;
}

static size_t thread_count(void) {
  size_t count = 0;
  DIR* folder = opendir("/proc/self/task");
  REQUIRE(folder);
  for (const struct dirent* entry; (entry = readdir(folder));) count += is_counted(entry->d_name);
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
