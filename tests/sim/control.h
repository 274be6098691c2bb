// What a test may ask of either simulated device. The product never uses this.
//
// Environment, read at start-up:
//   GPUSIM_DEVICES  number of devices (default 2)
//   GPUSIM_MEMORY   bytes on each device (default 4 GiB)
//   GPUSIM_SHARED   a file, created if need be: processes that name it draw on the same devices
//   GPUSIM_REAP_MS  how long a dead process keeps its memory, from when another first looks at
//                   the device (default 0)
//   GPUSIM_NO_UUID  if set, the HSA devices have no UUID
//   GPUSIM_APU      bytes of system memory that an HSA device goes on into, and counts as free
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { GPUSIM_PINNED_HOST = -1 };

struct gpusim_counters {
  uint64_t allocations;  // successful ones
  uint64_t frees;
  uint64_t bytes;  // held now, after the device's rounding
  uint64_t peak_bytes;
};

// `device` is an index or GPUSIM_PINNED_HOST.
void gpusim_read_counters(int device, struct gpusim_counters* out);

// What is in a device's own memory, now and at its most: all that `counters` has, but of managed
// memory only the pages that have moved there.
void gpusim_read_resident(int device, uint64_t* bytes, uint64_t* peak_bytes);

// The same counters over all processes that share GPUSIM_SHARED. The index is that of the physical
// device, whatever this process may see of it. The caller need not have initialised the driver.
void gpusim_read_shared(int physical_device, struct gpusim_counters* out);

// Lets `skip` calls of the exported function `name` pass, then fails the next `count` with the
// API's own `code`. A count of 0 disarms it.
void gpusim_fail(const char* name, int skip, int count, int code);

// How often the exported function `name` has been called.
uint64_t gpusim_calls(const char* name);

// HSA only. Waits until the device's threads have nothing to do, or that long has passed.
void gpusim_await_rest(int milliseconds);

#ifdef __cplusplus
}
#endif
