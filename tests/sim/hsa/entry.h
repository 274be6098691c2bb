// What every exported function shares: call counts, injected failures and fatal errors.
#pragma once

#include <hsa/hsa.h>

#include <atomic>
#include <cstdint>
#include <cstring>

namespace sim {

struct Entry {
  std::atomic<uint64_t> calls{0};
  std::atomic<bool> armed{false};
  int skip = 0;  // these three are guarded by the table's lock
  int count = 0;
  int code = 0;

  // Counts a call, and returns the failure to inject into it, if any.
  hsa_status_t enter();
};

Entry& entry(const char* name);

[[noreturn]] void die(const char* format, ...) __attribute__((format(printf, 1, 2)));

// Answers a get_info query.
template <class T>
hsa_status_t put(void* out, const T& value) {
  std::memcpy(out, &value, sizeof value);
  return HSA_STATUS_SUCCESS;
}

template <class T, class Handle>
T* from_handle(Handle handle) {
  return reinterpret_cast<T*>(handle.handle);
}

inline uint64_t address_of(const volatile void* pointer) {
  return reinterpret_cast<uint64_t>(pointer);
}

}  // namespace sim

// Opens a function that cannot fail.
#define SIM_COUNT()                                     \
  static sim::Entry& this_entry = sim::entry(__func__); \
  [[maybe_unused]] const hsa_status_t injected = this_entry.enter()

// Opens a function that returns a status.
#define SIM_ENTER() \
  SIM_COUNT();      \
  if (injected != HSA_STATUS_SUCCESS) return injected
