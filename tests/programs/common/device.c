#include "device.h"

#include <unistd.h>

enum { MAX_DEVICES = 16 };
static struct gpusim_counters baselines[MAX_DEVICES];
static bool started[MAX_DEVICES];

void start_device(int device) {
  REQUIRE(device >= 0 && device < MAX_DEVICES);
  CHECK(gpu_use(device));
  if (started[device]) return;
  started[device] = true;
  CHECK(gpu_wait());
  gpusim_read_counters(device, &baselines[device]);
}

struct gpusim_counters driver_counters(int device) {
  struct gpusim_counters now;
  gpusim_read_counters(device, &now);
  now.allocations -= baselines[device].allocations;
  now.frees -= baselines[device].frees;
  now.bytes -= baselines[device].bytes;
  now.peak_bytes -= baselines[device].bytes;
  return now;
}

struct gpusim_counters resident(int device) {
  struct gpusim_counters now = {0};
  gpusim_read_resident(device, &now.bytes, &now.peak_bytes);
  now.bytes -= baselines[device].bytes;
  now.peak_bytes -= baselines[device].bytes;
  return now;
}

void note_driver(const char* label) {
  int device = 0;
  CHECK(gpu_current(&device));
  struct gpusim_counters now = driver_counters(device);
  note(now.allocations, "%s.allocations", label);
  note(now.frees, "%s.frees", label);
  note(now.bytes, "%s.bytes", label);
  note(now.peak_bytes, "%s.peak", label);
  note(resident(device).peak_bytes, "%s.peak_resident", label);
}

void* must_alloc(size_t bytes) {
  void* pointer = NULL;
  CHECK(gpu_alloc(&pointer, bytes));
  return pointer;
}

gpu_stream must_create_stream(void) {
  gpu_stream stream = NULL;
  CHECK(gpu_stream_create(&stream));
  return stream;
}

void churn(size_t bytes, size_t count) {
  while (count--) CHECK(gpu_free(must_alloc(bytes)));
}

bool holds_data(void* pointer, size_t bytes) {
  const unsigned char written = 0x5a;
  char* ends[] = {pointer, (char*)pointer + bytes - 1};
  for (size_t i = 0; i < COUNT(ends); i++) {
    unsigned char read = 0;
    if (gpu_write(ends[i], &written, 1) || gpu_read(&read, ends[i], 1)) return false;
    if (read != written) return false;
  }
  return true;
}

static void stay_busy(struct gpu_work* work) {
  struct busy_work* busy = (struct busy_work*)work;
  for (int i = 0; i < busy->milliseconds && !busy->released; i++) usleep(1000);
  busy->done = true;
}

void start_work(struct busy_work* busy, gpu_stream stream, int milliseconds) {
  busy->work.run = stay_busy;
  busy->milliseconds = milliseconds;
  busy->released = false;
  busy->done = false;
  CHECK(gpu_enqueue(stream, &busy->work));
}
