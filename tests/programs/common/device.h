// Helpers over gpu.h: the simulator's counters, and work that keeps a stream busy.
#pragma once

#include <stdatomic.h>

#include "gpu.h"
#include "scenario.h"
#include "tests/sim/control.h"

// Makes `device` current and starts counting there. The HIP runtime takes device memory for itself
// with its first stream, so that is made to happen first and is left out of the counts.
void start_device(int device);
struct gpusim_counters driver_counters(int device);
// The same, of what is really in the device's own memory. It has only the bytes and their peak.
struct gpusim_counters resident(int device);
// Notes LABEL.allocations, .frees, .bytes, .peak and .peak_resident for the current device.
void note_driver(const char* label);

void* must_alloc(size_t bytes);
gpu_stream must_create_stream(void);
// Allocates and frees `count` times.
void churn(size_t bytes, size_t count);
// Whether what is written to both ends of the buffer can be read back.
bool holds_data(void* pointer, size_t bytes);

// Runs until `released` is set or its time is up, and then sets `done`.
struct busy_work {
  struct gpu_work work;
  int milliseconds;
  atomic_bool released;
  atomic_bool done;
};
enum { BRIEFLY = 100, UNTIL_RELEASED = 10000 };
void start_work(struct busy_work* busy, gpu_stream stream, int milliseconds);
