// The table of exports: start-up, look-up by name and version, call counts and injected failures.
#include "api.h"

#include <pthread.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "../control.h"
#include "context.h"
#include "device.h"
#include "lock.h"

namespace gpusim {
namespace {

Export* exports = nullptr;
enum { kFresh, kReady, kForked } phase = kFresh;

// The workers do not survive a fork, and another thread may have held the lock.
__attribute__((constructor)) void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    new (&driver_lock) std::mutex;
    if (phase == kReady) phase = kForked;
  });
}

CUresult admit(Export& entry) {
  ++entry.calls;
  if (entry.failures > 0) {
    if (entry.skip == 0) {
      --entry.failures;
      return static_cast<CUresult>(entry.failure_code);
    }
    --entry.skip;
  }
  REQUIRE(entry.since <= driver_version(), NOT_SUPPORTED);
  if (entry.kind == Export::kBeforeInit) return CUDA_SUCCESS;
  REQUIRE(phase == kReady, NOT_INITIALIZED);
  Thread& thread = this_thread();
  REQUIRE(!thread.is_worker, NOT_PERMITTED);
  thread.null_stream = entry.kind == Export::kPerThread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  return CUDA_SUCCESS;
}

Export& export_named(const char* name) {
  for (Export* entry = exports; entry != nullptr; entry = entry->next) {
    if (std::strcmp(entry->name, name) == 0) return *entry;
  }
  fatal("the simulated driver has no function %s", name);
}

CUresult init(unsigned flags) {
  REQUIRE(flags == 0, INVALID_VALUE);
  REQUIRE(phase != kForked, NOT_INITIALIZED);
  REQUIRE(!devices().empty(), NO_DEVICE);
  phase = kReady;
  return CUDA_SUCCESS;
}

CUresult get_version(int* version) {
  REQUIRE(version, INVALID_VALUE);
  *version = driver_version();
  return CUDA_SUCCESS;
}

CUresult look_up(const char* symbol, void** address, int version, cuuint64_t flags,
                 CUdriverProcAddressQueryResult* status) {
  constexpr cuuint64_t kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  REQUIRE(symbol && address && version <= driver_version() && flags < 2 * kPerThread,
          INVALID_VALUE);
  const Export* best = nullptr;
  // A function with per-thread twins never falls back to its other forms, whatever the version.
  const auto search = [&](bool per_thread) {
    bool exists = false;
    for (const Export* entry = exports; entry != nullptr; entry = entry->next) {
      const std::string_view name = entry->name;
      if (name.substr(0, name.find('_')) != symbol || entry->since > driver_version()) continue;
      if ((entry->kind == Export::kPerThread) != per_thread) continue;
      exists = true;
      if (entry->since <= version && (best == nullptr || entry->since > best->since)) best = entry;
    }
    return exists;
  };
  const bool exists = ((flags & kPerThread) != 0 && search(true)) || search(false);
  const auto miss =
      exists ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  *address = best != nullptr ? best->address : nullptr;
  put(status, best != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : miss);
  return CUDA_SUCCESS;
}

// The first ABI has no status, so a miss is an error, and leaves the output alone.
CUresult look_up_v1(const char* symbol, void** address, int version, cuuint64_t flags) {
  REQUIRE(address, INVALID_VALUE);
  void* found;
  TRY(look_up(symbol, &found, version, flags, nullptr));
  REQUIRE(found, NOT_FOUND);
  *address = found;
  return CUDA_SUCCESS;
}

// The tables are private interfaces, so NVIDIA's runtime stops here.
CUresult get_export_table(const void** table, const CUuuid*) {
  put(table, nullptr);
  return CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

Export::Export(const char* name, int since, Kind kind, void* address) noexcept
    : name(name), since(since), kind(kind), address(address), next(exports) {
  exports = this;
}

Call::Call(Export& entry) {
  driver_lock.lock();
  status = admit(entry);
}

Call::~Call() { driver_lock.unlock(); }

void fatal(const char* format, ...) {
  char text[300];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  std::fprintf(stderr, "gpusim: %s\n", text);
  std::abort();
}

int driver_version() {
  static const int version = static_cast<int>(setting("GPUSIM_CUDA_VERSION", 13000));
  return version;
}

uint64_t setting(const char* variable, uint64_t fallback) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return fallback;
  char* end = nullptr;
  const uint64_t value = std::strtoull(text, &end, 10);
  if (*end != '\0' || *text == '-') fatal("%s=%s is not a whole number", variable, text);
  return value;
}

EXPORT_AS(kBeforeInit, cuInit, 2000, init, 1);
EXPORT_AS(kBeforeInit, cuDriverGetVersion, 2020, get_version, 1);
EXPORT_AS(kBeforeInit, cuGetProcAddress, 11030, look_up_v1, 4);
EXPORT_AS(kBeforeInit, cuGetProcAddress_v2, 12000, look_up, 5);
EXPORT_AS(kBeforeInit, cuGetExportTable, 3000, get_export_table, 2);

}  // namespace gpusim

void gpusim_read_counters(int device, gpusim_counters* out) {
  const std::lock_guard lock(gpusim::driver_lock);
  if (device != GPUSIM_PINNED_HOST && !gpusim::is_device(device)) {
    gpusim::fatal("there is no device %d to read counters from", device);
  }
  *out = gpusim::memory_of(device).counters;
}

void gpusim_read_resident(int device, uint64_t* bytes, uint64_t* peak_bytes) {
  const std::lock_guard lock(gpusim::driver_lock);
  *bytes = gpusim::memory_of(device).resident;
  *peak_bytes = gpusim::memory_of(device).peak_resident;
}

void gpusim_read_shared(int physical_device, gpusim_counters* out) {
  const std::lock_guard lock(gpusim::driver_lock);
  *out = gpusim::shared_counters(physical_device);
}

void gpusim_fail(const char* name, int skip, int count, int code) {
  const std::lock_guard lock(gpusim::driver_lock);
  gpusim::Export& entry = gpusim::export_named(name);
  entry.skip = skip;
  entry.failures = count;
  entry.failure_code = code;
}

uint64_t gpusim_calls(const char* name) {
  const std::lock_guard lock(gpusim::driver_lock);
  return gpusim::export_named(name).calls;
}
