// The vendors' functions are declared here by their ABI, so that the command needs no vendor
// header.
#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>

#include "base/device_names.h"
#include "base/spill_obstacles.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/doctor/probe.h"

namespace vramshim {
namespace {

// The same for both vendors.
constexpr int out_of_memory = 2;
constexpr int no_device = 100;

void tell(const char* fact, std::string_view value = "") {
  fmt::print("\n\t{}\t{}\n", fact, printable(value));
  std::fflush(stdout);
}

class Opened {
 public:
  explicit Opened(std::initializer_list<const char*> names) {
    for (const char* name : names) {
      handle_ = dlopen(name, RTLD_LAZY);
      if (handle_ != nullptr) return;
      // Anything else means that the file is there, and unfit.
      const std::string_view error = dlerror();
      if (!error.starts_with(fmt::format("{}: cannot open", name))) tell("unloadable", error);
    }
  }

  explicit operator bool() const { return handle_ != nullptr; }

  // The name behind the links often ends in the full version.
  std::string file() const {
    const link_map* loaded = nullptr;
    dlinfo(handle_, RTLD_DI_LINKMAP, &loaded);
    return std::filesystem::weakly_canonical(loaded->l_name);
  }

  void* function(const char* name) const {
    void* found = dlsym(handle_, name);
    if (found == nullptr) throw CommandError(fmt::format("it has no function {}", name));
    return found;
  }

  template <class... Args>
  int call(const char* name, Args... args) const {
    return reinterpret_cast<int (*)(Args...)>(function(name))(args...);
  }

  template <class... Args>
  void require(const char* name, Args... args) const {
    const int code = call(name, args...);
    if (code == no_device) throw CommandError("it sees no device");
    if (code != 0) throw CommandError(fmt::format("{} failed with error {}", name, code));
  }

 private:
  void* handle_ = nullptr;
};

void tell_devices(const Opened& vendor, const char* get_count, const char* get_name,
                  const char* get_total) {
  int count = 0;
  vendor.require(get_count, &count);
  if (count == 0) throw CommandError("it sees no device");
  for (int device = 0; device < count; ++device) {
    std::array<char, 256> name{};
    size_t total = 0;
    vendor.require(get_name, name.data(), static_cast<int>(name.size() - 1), device);
    vendor.require(get_total, &total, device);
    tell("device", fmt::format("device {}: {}, {}", device, name.data(), format_size(total)));
    tell("total", std::to_string(total));
  }
}

// `sign` is the value of a device's attribute that rules spilling out.
struct Obstacle {
  int attribute;
  bool sign;
  const char* words;
};

void tell_obstacles(const Opened& vendor, const char* get_count, const char* get_attribute,
                    std::initializer_list<Obstacle> obstacles) {
  int count = 0;
  vendor.require(get_count, &count);
  for (int device = 0; device < count; ++device) {
    for (const auto& [attribute, sign, words] : obstacles) {
      int value = 0;
      vendor.call(get_attribute, &value, attribute, device);
      if ((value != 0) != sign) continue;
      tell("remark",
           fmt::format("VRAMSHIM_SPILL would have no effect on device {}: {}", device, words));
      break;
    }
  }
}

void try_allocations(void* allocate_function) {
  const auto allocate = reinterpret_cast<int (*)(void**, size_t)>(allocate_function);
  void* block = nullptr;
  if (const int code = allocate(&block, probe_bytes)) {
    throw CommandError(
        fmt::format("allocating {} failed with error {}", format_size(probe_bytes), code));
  }
  tell("allocated");

  // The proof is vramshim's own C API.
  const auto find =
      reinterpret_cast<int (*)(const void*, void*)>(dlsym(RTLD_DEFAULT, "vramshim_find"));
  if (find == nullptr) return;
  tell("preloaded");
  std::array<uint64_t, 16> record{};
  if (find(block, record.data()) != 0) return;
  tell("intercepted");
  if (allocate(&block, 2 * probe_cap) == out_of_memory) tell("capped");
}

std::string cuda_version(int number) {
  return fmt::format("{}.{}", number / 1000, number % 1000 / 10);
}

std::string hip_version(int number) {
  return fmt::format("{}.{}.{}", number / 10'000'000, number / 100'000 % 100, number % 100'000);
}

void tell_version(const Opened& library, const char* what, const char* get_version,
                  std::string (*spell)(int)) {
  int number = 0;
  const std::string version = library.call(get_version, &number) == 0 ? " " + spell(number) : "";
  tell("library", fmt::format("{}{}: {}", what, version, library.file()));
}

void probe_cuda() {
  // NVIDIA's runtime is only named: most programs carry their own.
  if (const Opened runtime{"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"}) {
    tell_version(runtime, "runtime", "cudaRuntimeGetVersion", cuda_version);
  }
  if (const Opened nvml{"libnvidia-ml.so.1"}) tell("library", "NVML: " + nvml.file());
  const Opened driver{"libcuda.so.1"};
  if (!driver) return;
  tell("found");
  tell_version(driver, "driver for CUDA", "cuDriverGetVersion", cuda_version);
  driver.require("cuInit", 0U);
  tell_devices(driver, "cuDeviceGetCount", "cuDeviceGetName", "cuDeviceTotalMem_v2");
  constexpr int integrated = 18, concurrent_managed_access = 89;
  tell_obstacles(driver, "cuDeviceGetCount", "cuDeviceGetAttribute",
                 {{integrated, true, shares_host_memory},
                  {concurrent_managed_access, false, lacks_concurrent_managed_access}});
  void* context = nullptr;
  driver.require("cuDevicePrimaryCtxRetain", &context, 0);
  driver.require("cuCtxSetCurrent", context);
  // The way that every CUDA runtime finds it.
  void* allocate = nullptr;
  driver.require("cuGetProcAddress", "cuMemAlloc", &allocate, 11030, uint64_t{0});
  try_allocations(allocate);
}

Opened open_hip() {
  return Opened{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so",
                "/opt/rocm/lib/libamdhip64.so"};
}

void tell_uuids(bool is_hip) {
  const Opened vendor = is_hip ? open_hip() : Opened{"libcuda.so.1"};
  if (!vendor) return;
  if (!is_hip) vendor.require("cuInit", 0U);
  int count = 0;
  vendor.require(is_hip ? "hipGetDeviceCount" : "cuDeviceGetCount", &count);
  for (int device = 0; device < count; ++device) {
    char uuid[16]{};
    std::array<char, 32> address{};
    vendor.call(is_hip ? "hipDeviceGetUuid" : "cuDeviceGetUuid_v2", &uuid, device);
    if (is_hip)
      vendor.call("hipDeviceGetPCIBusId", address.data(), int{address.size() - 1}, device);
    tell("uuid", is_hip ? amd_device_name({uuid, strnlen(uuid, sizeof uuid)}, address.data())
                        : cuda_device_name(uuid));
  }
}

void probe_hip() {
  const Opened runtime = open_hip();
  if (!runtime) return;
  tell("found");
  tell_version(runtime, "runtime", "hipRuntimeGetVersion", hip_version);
  if (int number = 0; runtime.call("hipRuntimeGetVersion", &number) == 0 && number < 50'300'000) {
    tell("remark",
         "before ROCm 5.3 the pool soon stands aside, and vramshim only caps and reports");
  }
  tell_devices(runtime, "hipGetDeviceCount", "hipDeviceGetName", "hipDeviceTotalMem");
  constexpr int integrated = 16;
  tell_obstacles(runtime, "hipGetDeviceCount", "hipDeviceGetAttribute",
                 {{integrated, true, shares_host_memory}});
  try_allocations(runtime.function("hipMalloc"));
}

}  // namespace

void probe(const std::string& api) {
  try {
    if (api == lowercase(api)) {
      tell_uuids(api == "hip");
    } else {
      api == "HIP" ? probe_hip() : probe_cuda();
    }
  } catch (const std::exception& error) {
    tell("failure", error.what());
  }
  _exit(0);  // a runtime's own exit handlers have nothing to add
}

}  // namespace vramshim
