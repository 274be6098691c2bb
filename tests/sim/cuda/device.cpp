#include "device.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "identity.h"
#include "module.h"
#include "pool.h"

namespace gpusim {
namespace {

// An index, or the start of exactly one UUID. Negative if it is neither.
int device_named(const std::string& name, int count) {
  if (name.starts_with("GPU-") || name.starts_with("MIG-")) {
    std::vector<int> matches;
    for (int i = 0; i < count; ++i) {
      if (uuid_text(i).substr(3).starts_with(name.substr(3))) matches.push_back(i);
    }
    return matches.size() == 1 ? matches[0] : -1;
  }
  char* end = nullptr;
  const long index = std::strtol(name.c_str(), &end, 10);
  return end == name.c_str() || index >= count ? -1 : static_cast<int>(index);
}

// As in the real driver, the list of visible devices ends at its first bad entry.
std::vector<Device> discover() {
  const auto count = static_cast<int>(setting("GPUSIM_DEVICES", 2));
  const size_t total = setting("GPUSIM_MEMORY", 4096 * kMiB);
  std::vector<Device> found;
  const auto add = [&](int physical) {
    found.push_back({physical, {total, SharedDevices::instance(), physical}});
  };
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  for (int i = 0; visible == nullptr && i < count; ++i) add(i);
  while (visible != nullptr) {
    const char* end = strchrnul(visible, ',');
    const int physical = device_named({visible, end}, count);
    if (physical < 0) break;
    add(physical);
    visible = *end == ',' ? end + 1 : nullptr;
  }
  return found;
}

CUresult check(const void* out, CUdevice device) {
  REQUIRE(out, INVALID_VALUE);
  REQUIRE(is_device(device), INVALID_DEVICE);
  return CUDA_SUCCESS;
}

CUresult get_count(int* count) {
  REQUIRE(count, INVALID_VALUE);
  *count = static_cast<int>(devices().size());
  return CUDA_SUCCESS;
}

CUresult get_device_handle(CUdevice* device, int ordinal) {
  TRY(check(device, ordinal));
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult get_name(char* name, int length, CUdevice device) {
  TRY(check(name, device));
  REQUIRE(length > 0, INVALID_VALUE);
  std::snprintf(name, length, "Simulated CUDA device");
  return CUDA_SUCCESS;
}

CUresult get_uuid(CUuuid* uuid, CUdevice device) {
  TRY(check(uuid, device));
  std::memcpy(uuid->bytes, uuid_bytes(devices()[device].physical).data(), sizeof uuid->bytes);
  return CUDA_SUCCESS;
}

CUresult get_bus_id(char* text, int length, CUdevice device) {
  TRY(check(text, device));
  REQUIRE(length > 0, INVALID_VALUE);
  std::snprintf(text, length, "0000:%02X:00.0", devices()[device].physical + 1);
  return CUDA_SUCCESS;
}

CUresult get_total(size_t* bytes, CUdevice device) {
  TRY(check(bytes, device));
  *bytes = memory_of(device).total;
  return CUDA_SUCCESS;
}

int attribute_value(CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return 8;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    case CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT:
      return 32;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
      return 512;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
      return kThreadsPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return kThreadsPerMultiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return kBlocksPerMultiprocessor;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
      return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return 1 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return kSharedBytesPerMultiprocessor - (1 << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return kSharedBytesPerMultiprocessor;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return 40 << 20;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 5120;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return 1'200'000;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return devices()[device].physical + 1;
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
      return has_concurrent_managed_access();
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
      return setting("GPUSIM_INTEGRATED", 0) != 0;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
      return 1;
    default:
      return 0;
  }
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  TRY(check(value, device));
  REQUIRE(attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, INVALID_VALUE);
  *value = attribute_value(attribute, device);
  return CUDA_SUCCESS;
}

CUresult get_capability(int* major, int* minor, CUdevice device) {
  TRY(get_attribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  return get_attribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
}

CUresult can_access_peer(int* answer, CUdevice device, CUdevice peer) {
  TRY(check(answer, device));
  TRY(check(answer, peer));
  *answer = device != peer;
  return CUDA_SUCCESS;
}

}  // namespace

std::vector<Device>& devices() {
  static auto& all = *new std::vector<Device>(discover());
  return all;
}

bool is_device(int device) { return device >= 0 && device < static_cast<int>(devices().size()); }

bool has_concurrent_managed_access() { return setting("GPUSIM_CONCURRENT_MANAGED", 1) != 0; }

Memory& memory_of(int device) {
  static Memory host{.total = 65536 * kMiB};
  return device == GPUSIM_PINNED_HOST ? host : devices()[device].memory;
}

std::unique_ptr<Charge> Charge::take(int device, size_t bytes, Use kind) {
  Memory& memory = memory_of(device);
  const auto claim = [&] {
    if (memory.shared == nullptr) return kind == Use::kManaged || bytes <= memory.free();
    return memory.shared->take(memory.physical, bytes, kind, memory.total);
  };
  if (!claim()) {
    reclaim_from_pools(device, bytes - std::min(bytes, memory.free()));
    if (!claim()) return nullptr;
  }
  return std::make_unique<Charge>(memory, bytes, kind);
}

Charge::Charge(Memory& memory, size_t bytes, Use kind)
    : memory_(memory), bytes_(bytes), kind_(kind) {
  if (kind != Use::kManaged) memory.taken += bytes;
  if (kind == Use::kOverhead) return;
  if (kind != Use::kManaged) memory.add_resident(bytes);
  ++memory.counters.allocations;
  memory.counters.bytes += bytes;
  memory.counters.peak_bytes = std::max(memory.counters.peak_bytes, memory.counters.bytes);
}

Charge::~Charge() {
  give_back(bytes_, true);
  if (kind_ != Use::kOverhead) ++memory_.counters.frees;
}

void Charge::shrink(size_t bytes) { give_back(bytes, false); }

void Charge::give_back(size_t bytes, bool whole) {
  if (memory_.shared != nullptr) memory_.shared->give_back(memory_.physical, bytes, kind_, whole);
  bytes_ -= bytes;
  if (kind_ != Use::kManaged) memory_.taken -= bytes;
  if (kind_ == Use::kResident) memory_.resident -= bytes;
  if (kind_ != Use::kOverhead) memory_.counters.bytes -= bytes;
}

EXPORT(cuDeviceGetCount, 2000, get_count, 1);
EXPORT(cuDeviceGet, 2000, get_device_handle, 2);
EXPORT(cuDeviceGetName, 2000, get_name, 3);
EXPORT(cuDeviceGetUuid, 9020, get_uuid, 2);
EXPORT(cuDeviceGetUuid_v2, 11040, get_uuid, 2);
EXPORT(cuDeviceGetPCIBusId, 4010, get_bus_id, 3);
EXPORT(cuDeviceTotalMem_v2, 3020, get_total, 2);
EXPORT(cuDeviceGetAttribute, 2000, get_attribute, 3);
EXPORT(cuDeviceComputeCapability, 2000, get_capability, 3);
EXPORT(cuDeviceCanAccessPeer, 4000, can_access_peer, 3);

}  // namespace gpusim
