// Shared by the checks that the real HIP runtime works on the simulator, with no shim.
#pragma once

#include <hip/hip_runtime_api.h>
#include <semaphore.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "../control.h"

#define CHECK(condition)                                                           \
  do {                                                                             \
    if (!(condition)) {                                                            \
      std::fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
      std::_Exit(1);                                                               \
    }                                                                              \
  } while (false)
#define OK(call) CHECK((call) == hipSuccess)

using Bytes = std::vector<unsigned char>;
constexpr size_t kMiB = 1 << 20;

inline Bytes pattern(size_t size) {
  Bytes bytes(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = i % 251;
  return bytes;
}

inline char* device_bytes(size_t size) {
  void* pointer = nullptr;
  OK(hipMalloc(&pointer, size));
  return static_cast<char*>(pointer);
}

inline Bytes read_back(const void* pointer, size_t size) {
  Bytes bytes(size);
  OK(hipMemcpy(bytes.data(), pointer, size, hipMemcpyDefault));
  return bytes;
}

inline gpusim_counters counters(int device) {
  gpusim_counters result{};
  gpusim_read_counters(device, &result);
  return result;
}

inline hipStream_t new_stream(unsigned flags = hipStreamNonBlocking) {
  hipStream_t stream = nullptr;
  OK(hipStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline int rocm_version() {
  int version = 0;
  OK(hipRuntimeGetVersion(&version));
  return version;
}

inline bool is_rocm5() { return rocm_version() < 60000000; }

// Holds up a stream from when it is made until it is opened. Must outlive the stream's work.
class Gate {
 public:
  explicit Gate(hipStream_t stream) {
    sem_init(&reached_, 0, 0);
    sem_init(&opened_, 0, 0);
    OK(hipStreamAddCallback(stream, block, this, 0));
    sem_wait(&reached_);
  }
  void open() { sem_post(&opened_); }

 private:
  static void block(hipStream_t, hipError_t, void* gate) {
    sem_post(&static_cast<Gate*>(gate)->reached_);
    sem_wait(&static_cast<Gate*>(gate)->opened_);
  }

  sem_t reached_{};
  sem_t opened_{};
};

struct Check {
  const char* name;
  void (*run)();
};

std::vector<Check> memory_checks();
std::vector<Check> copy_checks();
std::vector<Check> stream_checks();
