// The simulator's own tests. Each case runs in a fresh process, on devices of 256 MiB.
#pragma once

#include <cuda.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "../../control.h"

#define MIB ((size_t)1 << 20)
#define DEVICE_SIZE (256 * MIB)

#define EQUAL(actual, expected) \
  equal((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)
#define CHECK(condition) EQUAL(!!(condition), 1)
#define OK(call) EQUAL(call, CUDA_SUCCESS)
#define FAILS(call, error) EQUAL(call, CUDA_ERROR_##error)

// A case that must abort with `report` on stderr, or succeed if that is null.
#define FATAL_CASE(name, report)                                                               \
  static void name(void);                                                                      \
  __attribute__((constructor)) static void add_##name(void) { add_case(#name, name, report); } \
  static void name(void)
#define CASE(name) FATAL_CASE(name, NULL)

void add_case(const char* name, void (*run)(void), const char* report);
void equal(long long actual, long long expected, const char* text, const char* file, int line);

CUcontext use_device(int device);  // initialises the driver, too
CUstream new_stream(unsigned flags);
CUdeviceptr allocate(size_t size);
unsigned first_word(CUdeviceptr address);
struct gpusim_counters counters(int device);
void expect_success_of(int child);

// Holds up the stream until the result is posted, at once or a moment later by another thread.
sem_t* hold(CUstream stream);
void release_soon(sem_t* gate);
