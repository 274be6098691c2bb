#include <atomic>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "../cuda/identity.h"
#include "../shared.h"
#include "types.h"

namespace gpusim {

struct Gpu {
  int physical;
  bool is_instance;
};

namespace {

constexpr uint64_t kReserved = uint64_t{64} << 20;
constexpr unsigned kMostDevices = 64;

std::mutex state_lock;  // guards the shared devices and the count of starts
std::atomic<int> starts = 0;
std::atomic<uint64_t> listings = 0;

bool has(const char* word) {
  const char* words = std::getenv("GPUSIM_NVML");
  return words != nullptr && std::strstr(words, word) != nullptr;
}

uint64_t number(const char* variable, uint64_t fallback) {
  const char* text = std::getenv(variable);
  return text != nullptr && *text != '\0' ? std::strtoull(text, nullptr, 10) : fallback;
}

unsigned device_count() { return std::min<unsigned>(number("GPUSIM_DEVICES", 2), kMostDevices); }
unsigned in_order(unsigned index) { return has("reversed") ? device_count() - 1 - index : index; }

Gpu* handle(unsigned physical, bool is_instance) {
  static auto all = [] {
    std::array<Gpu, size_t{2} * kMostDevices> made{};
    for (int i = 0; i < std::ssize(made); ++i) made[i] = {i / 2, i % 2 == 1};
    return made;
  }();
  return &all[2 * physical + is_instance];
}

bool is_split(const Gpu& gpu) { return has("mig") && !gpu.is_instance; }

std::string uuid_of(const Gpu& gpu) {
  if (gpu.is_instance) return "MIG" + uuid_text(gpu.physical).substr(3);
  return uuid_text(is_split(gpu) ? gpu.physical + 128 : gpu.physical);
}

SharedDevices::State state_of(const Gpu& gpu) {
  const std::lock_guard lock(state_lock);
  SharedDevices* shared = SharedDevices::instance();
  return shared != nullptr ? shared->read(gpu.physical) : SharedDevices::State{};
}

Code check(bool arguments_are_good) {
  if (starts == 0) return kUninitialized;
  return arguments_are_good ? kSuccess : kInvalidArgument;
}

Code put_text(const std::string& text, char* out, unsigned length) {
  if (const Code code = check(out != nullptr)) return code;
  if (length <= text.size()) return kInsufficientSize;
  std::memcpy(out, text.c_str(), text.size() + 1);
  return kSuccess;
}

void dawdle() {
  if (has("slow")) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

extern "C" {

uint64_t gpusim_nvml_listings() { return listings; }

Code nvmlInitWithFlags(unsigned) {
  if (has("no-driver")) return kDriverNotLoaded;
  const std::lock_guard lock(state_lock);
  ++starts;
  return kSuccess;
}

Code nvmlInit_v2() { return nvmlInitWithFlags(0); }

Code nvmlShutdown() {
  const std::lock_guard lock(state_lock);
  if (starts == 0) return kUninitialized;
  --starts;
  return kSuccess;
}

Code nvmlSystemGetDriverVersion(char* out, unsigned length) {
  return put_text("580.0", out, length);
}

Code nvmlSystemGetCudaDriverVersion_v2(int* version) {
  if (version == nullptr) return kInvalidArgument;
  *version = static_cast<int>(number("GPUSIM_CUDA_VERSION", 13000));
  return kSuccess;
}

Code nvmlSystemGetCudaDriverVersion(int* version) {
  return nvmlSystemGetCudaDriverVersion_v2(version);
}

Code nvmlDeviceGetCount_v2(unsigned* count) {
  if (const Code code = check(count != nullptr)) return code;
  *count = device_count();
  return kSuccess;
}

Code nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu** gpu) {
  if (const Code code = check(gpu != nullptr && index < device_count())) return code;
  *gpu = handle(in_order(index), false);
  return kSuccess;
}

Code nvmlDeviceGetHandleByUUID(const char* uuid, Gpu** gpu) {
  if (const Code code = check(uuid != nullptr && gpu != nullptr)) return code;
  for (unsigned i = 0; i < 2 * device_count(); ++i) {
    Gpu* candidate = handle(i / 2, i % 2 == 1 && has("mig"));
    if (uuid_of(*candidate) != uuid) continue;
    *gpu = candidate;
    return kSuccess;
  }
  return kNotFound;
}

Code nvmlDeviceGetHandleByPciBusId_v2(const char* id, Gpu** gpu) {
  unsigned domain = 0, bus = 0, device = 0;
  const bool is_id = id != nullptr && std::sscanf(id, "%x:%x:%x", &domain, &bus, &device) == 3;
  if (const Code code = check(is_id && gpu != nullptr)) return code;
  if (domain != 0 || bus == 0 || bus > device_count() || device != 0) return kNotFound;
  *gpu = handle(bus - 1, false);
  return kSuccess;
}

Code nvmlDeviceGetIndex(const Gpu* gpu, unsigned* index) {
  if (const Code code = check(gpu != nullptr && index != nullptr)) return code;
  *index = gpu->is_instance ? 0 : in_order(gpu->physical);
  return kSuccess;
}

Code nvmlDeviceGetUUID(const Gpu* gpu, char* out, unsigned length) {
  return gpu == nullptr ? check(false) : put_text(uuid_of(*gpu), out, length);
}

Code nvmlDeviceGetName(const Gpu* gpu, char* out, unsigned length) {
  if (gpu == nullptr) return check(false);
  const std::string model = has("mixed") ? " " + std::to_string(gpu->physical) : "";
  return put_text("Simulated CUDA device" + model, out, length);
}

Code nvmlDeviceGetPciInfo_v3(const Gpu* gpu, Pci* pci) {
  if (const Code code = check(gpu != nullptr && pci != nullptr)) return code;
  *pci = {};
  pci->bus = static_cast<uint8_t>(gpu->physical + 1);
  std::snprintf(pci->legacy_id, sizeof pci->legacy_id, "0000:%02X:00.0", pci->bus);
  std::snprintf(pci->id, sizeof pci->id, "00000000:%02X:00.0", pci->bus);
  return kSuccess;
}

Code nvmlDeviceGetMigMode(const Gpu* gpu, unsigned* current, unsigned* pending) {
  const bool is_whole = gpu != nullptr && !gpu->is_instance;
  if (const Code code = check(is_whole && current != nullptr && pending != nullptr)) return code;
  if (!has("mig")) return kNotSupported;
  *current = *pending = 1;
  return kSuccess;
}

Code nvmlDeviceGetMigDeviceHandleByIndex(const Gpu* gpu, unsigned index, Gpu** instance) {
  if (const Code code = check(gpu != nullptr && instance != nullptr)) return code;
  if (!is_split(*gpu)) return kNotSupported;
  if (index > 0) return kNotFound;
  *instance = handle(gpu->physical, true);
  return kSuccess;
}

Code nvmlDeviceGetMemoryInfo_v2(const Gpu* gpu, SecondMemory* memory) {
  if (const Code code = check(gpu != nullptr && memory != nullptr)) return code;
  if (memory->version != (sizeof *memory | 2U << 24)) return kVersionMismatch;
  const uint64_t usable = number("GPUSIM_MEMORY", uint64_t{4} << 30);
  const uint64_t taken = state_of(*gpu).taken;
  *memory = {memory->version, usable + kReserved, kReserved, usable - taken, taken};
  return kSuccess;
}

Code nvmlDeviceGetMemoryInfo(const Gpu* gpu, FirstMemory* memory) {
  if (memory == nullptr) return check(false);
  SecondMemory full{sizeof full | 2U << 24, 0, 0, 0, 0};
  if (const Code code = nvmlDeviceGetMemoryInfo_v2(gpu, &full)) return code;
  *memory = {full.total, full.free, full.used + full.reserved};
  return kSuccess;
}

Code nvmlDeviceGetComputeRunningProcesses_v3(const Gpu* gpu, unsigned* count, Process* out) {
  ++listings;
  if (const Code code = check(gpu != nullptr && count != nullptr)) return code;
  if (out == nullptr && *count > 0) return kInvalidArgument;
  if (has("no-permission") || is_split(*gpu)) return kNoPermission;
  dawdle();
  const SharedDevices::State state = state_of(*gpu);
  dawdle();
  const unsigned room = *count;
  *count = state.holdings.size();
  if (room < *count) return kInsufficientSize;
  const unsigned instance = gpu->is_instance ? 0 : UINT32_MAX;
  const unsigned shift = has("other-pids") ? 1U << 22 : 0;
  for (const auto& [member, holding] : state.holdings) {
    *out++ = {holding.pid + shift, has("not-available") ? UINT64_MAX : holding.taken, instance,
              instance};
  }
  return kSuccess;
}

Code nvmlDeviceGetComputeRunningProcesses(const Gpu* gpu, unsigned* count, FirstProcess* out) {
  if (count == nullptr || (out == nullptr && *count > 0)) return check(false);
  std::vector<Process> full(*count);
  if (const Code code = nvmlDeviceGetComputeRunningProcesses_v3(gpu, count, full.data()))
    return code;
  for (unsigned i = 0; i < *count; ++i) out[i] = {full[i].pid, full[i].used};
  return kSuccess;
}

// Nothing draws on the devices.
Code nvmlDeviceGetGraphicsRunningProcesses_v3(const Gpu* gpu, unsigned* count, Process*) {
  if (const Code code = check(gpu != nullptr && count != nullptr)) return code;
  *count = 0;
  return kSuccess;
}

// They have no sensors, modes or ECC either.
Code nvmlDeviceGetComputeMode(const Gpu*, int*) { return kNotSupported; }
Code nvmlDeviceGetDisplayActive(const Gpu*, int*) { return kNotSupported; }
Code nvmlDeviceGetDriverModel(const Gpu*, int*, int*) { return kNotSupported; }
Code nvmlDeviceGetPersistenceMode(const Gpu*, int*) { return kNotSupported; }
Code nvmlDeviceGetPerformanceState(const Gpu*, int*) { return kNotSupported; }
Code nvmlDeviceGetTotalEccErrors(const Gpu*, int, int, uint64_t*) { return kNotSupported; }
Code nvmlDeviceGetPowerManagementLimit(const Gpu*, unsigned*) { return kNotSupported; }
Code nvmlDeviceGetTemperature(const Gpu*, int, unsigned*) { return kNotSupported; }
Code nvmlDeviceGetFanSpeed(const Gpu*, unsigned*) { return kNotSupported; }
Code nvmlDeviceGetPowerUsage(const Gpu*, unsigned*) { return kNotSupported; }
Code nvmlDeviceGetEnforcedPowerLimit(const Gpu*, unsigned*) { return kNotSupported; }
Code nvmlDeviceGetUtilizationRates(const Gpu*, void*) { return kNotSupported; }
Code nvmlDeviceGetProcessUtilization(const Gpu*, void*, unsigned*, uint64_t) {
  return kNotSupported;
}
Code nvmlDeviceGetEncoderUtilization(const Gpu*, unsigned*, unsigned*) { return kNotSupported; }
Code nvmlDeviceGetDecoderUtilization(const Gpu*, unsigned*, unsigned*) { return kNotSupported; }

// The devices have no NVLink.
Code nvmlDeviceGetNvLinkRemoteDeviceType(const Gpu*, unsigned, int*) { return kNotSupported; }
Code nvmlDeviceGetNvLinkRemotePciInfo_v2(const Gpu*, unsigned, Pci*) { return kNotSupported; }

}  // extern "C"

}  // namespace gpusim
