// The program's own dlsym hands the runtime a cuGetProcAddress whose answers are numbered relays.
#include "spy.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <utility>

namespace {

constexpr size_t kRelays = 256;

// Only functions without floating-point arguments can be relayed.
constexpr const char* kWatched[] = {
    "cuMemAlloc",    "cuMemFree",       "cuMemGet",        "cuMemHost", "cuMemCreate",
    "cuMemMap",      "cuMemPool",       "cuPointer",       "cuIpcGet",  "cuArray",
    "cuDeviceTotal", "cuDevicePrimary", "cuCtxSynchronize"};

using Word = uintptr_t;
// Extra arguments do no harm on x86-64 or aarch64, so one signature serves for all.
using Function = int (*)(Word, Word, Word, Word, Word, Word, Word, Word);

struct Target {
  void* function;
  std::atomic<bool> called;
};
Target targets[kRelays];
std::atomic<size_t> target_count;

template <size_t Index>
int relay(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) {
  targets[Index].called = true;
  return reinterpret_cast<Function>(targets[Index].function)(a, b, c, d, e, f, g, h);
}

template <size_t... Index>
constexpr std::array<Function, kRelays> make_relays(std::index_sequence<Index...>) {
  return {relay<Index>...};
}
constexpr auto relays = make_relays(std::make_index_sequence<kRelays>());

void* intercept(const char* name, void* function, bool second_abi);

// The first ABI has no last argument, and ignores it.
using GetProcAddress = int (*)(const char*, void**, int, uint64_t, void*);
GetProcAddress real_get_proc_address[2];

template <int Abi>
int get_proc_address(const char* name, void** function, int version, uint64_t flags, void* status) {
  const int code = real_get_proc_address[Abi](name, function, version, flags, status);
  if (code == 0) *function = intercept(name, *function, version >= 12000);
  return code;
}

bool starts_with(const char* text, const char* prefix) {
  return std::strncmp(text, prefix, std::strlen(prefix)) == 0;
}

void* intercept(const char* name, void* function, bool second_abi) {
  if (function == nullptr) return nullptr;
  if (starts_with(name, "cuGetProcAddress")) {
    real_get_proc_address[second_abi] = reinterpret_cast<GetProcAddress>(function);
    return reinterpret_cast<void*>(second_abi ? get_proc_address<1> : get_proc_address<0>);
  }
  for (const char* prefix : kWatched) {
    if (!starts_with(name, prefix)) continue;
    const size_t index = target_count++;
    if (index >= kRelays) break;
    targets[index].function = function;
    return reinterpret_cast<void*>(relays[index]);
  }
  return function;
}

}  // namespace

extern "C" void* dlsym(void* handle, const char* name) noexcept {
  void* real = nullptr;
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (real == nullptr) real = dlvsym(RTLD_NEXT, "dlsym", version);
  }
  void* found = reinterpret_cast<void* (*)(void*, const char*)>(real)(handle, name);
  return intercept(name, found, std::strcmp(name, "cuGetProcAddress_v2") == 0);
}

std::string take_driver_calls() {
  std::string names;
  for (Target& target : targets) {
    if (!target.called.exchange(false)) continue;
    Dl_info info{};
    dladdr(target.function, &info);
    if (!names.empty()) names += ' ';
    names += info.dli_saddr == target.function ? info.dli_sname : "(not an export)";
  }
  return names.empty() ? "none" : names;
}
