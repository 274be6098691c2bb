// What the agents say about themselves. Each GPU passes for a gfx906.
#include "extensions.h"

#include <array>
#include <cstdio>
#include <cstdlib>

#include "entry.h"
#include "heaps.h"

namespace sim {
namespace {

constexpr char kIsa[] = "amdgcn-amd-amdhsa--gfx906:sramecc-:xnack-";

// Keys that ROCm 5.2's headers lack.
constexpr int kMemoryAvailable = 0xA015;
constexpr int kTimestampFrequency = 0xA016;
constexpr int kCopyEngines = 0xA10A;
constexpr int kMemoryProperties = 0xA114;
constexpr int kScratchLimitMax = 0xA116;

// The answers that are the same 32-bit words on every GPU.
struct Words {
  int key;
  size_t count;
  uint32_t words[4];
};

constexpr Words kWords[] = {
    {HSA_AGENT_INFO_PROFILE, 1, {HSA_PROFILE_BASE}},
    {HSA_AGENT_INFO_WAVEFRONT_SIZE, 1, {64}},
    {HSA_AGENT_INFO_WORKGROUP_MAX_SIZE, 1, {1024}},
    {HSA_AGENT_INFO_QUEUE_MAX_SIZE, 1, {131072}},
    {HSA_AGENT_INFO_CACHE_SIZE, 4, {16384, 4 << 20}},
    {HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS, 1, {16384}},
    {HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS, 1, {16384}},
    {HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS, 1, {1 << 27}},
    {HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS, 2, {16384, 16384}},
    {HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS, 2, {16384, 16384}},
    {HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS, 3, {16384, 16384, 8192}},
    {HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS, 1, {8192}},
    {HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES, 1, {128}},
    {HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES, 1, {64}},
    {HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS, 1, {16}},
    {HSA_AMD_AGENT_INFO_CHIP_ID, 1, {0x66a1}},
    {HSA_AMD_AGENT_INFO_CACHELINE_SIZE, 1, {64}},
    {HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, 1, {60}},
    {HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT, 1, {60}},
    {HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY, 1, {1700}},
    {HSA_AMD_AGENT_INFO_MEMORY_WIDTH, 1, {4096}},
    {HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY, 1, {1000}},
    {HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU, 1, {40}},
    {HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU, 1, {4}},
    {HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES, 1, {4}},
    {HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE, 1, {1}},
    {HSA_AMD_AGENT_INFO_HDP_FLUSH, 4, {}},
    {HSA_AMD_AGENT_INFO_DOMAIN, 1, {0}},
    {HSA_AMD_AGENT_INFO_ASIC_REVISION, 1, {1}},
    {kCopyEngines, 1, {2}},
    {kMemoryProperties, 2, {}},
    {kScratchLimitMax, 2, {1 << 30}},
};

hsa_status_t put_name(void* out, const char* name) {
  std::strncpy(static_cast<char*>(out), name, 64);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t put_words(void* out, int key) {
  if (key == kMemoryProperties && std::getenv("GPUSIM_APU") != nullptr) {
    const uint64_t is_apu = 1 << 1;  // the flag's value, 1, is the number of its bit
    std::memcpy(out, &is_apu, sizeof is_apu);
    return HSA_STATUS_SUCCESS;
  }
  for (const Words& answer : kWords) {
    if (answer.key != key) continue;
    std::memcpy(out, answer.words, answer.count * sizeof(uint32_t));
    return HSA_STATUS_SUCCESS;
  }
  return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

}  // namespace
}  // namespace sim

using namespace sim;

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* data) {
  SIM_ENTER();
  for (int device = kHost; device < device_count(); ++device) {
    const hsa_status_t status = visit(agent_of(device), data);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t key, void* out) {
  SIM_ENTER();
  const int device = device_of(agent);
  if (!exists(device)) return HSA_STATUS_ERROR_INVALID_AGENT;
  switch (static_cast<int>(key)) {
    case HSA_AGENT_INFO_DEVICE:
      return put(out, device == kHost ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AGENT_INFO_NAME:
      return put_name(out, device == kHost ? "cpu" : "gfx906");
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
      return put_name(out, device == kHost ? "Simulated CPU" : "Simulated GPU");
    case HSA_AMD_AGENT_INFO_UUID:
      std::snprintf(static_cast<char*>(out), 21, "GPU-51a1a7ed%08x", device + 1);
      if (std::getenv("GPUSIM_NO_UUID") != nullptr)
        std::strncpy(static_cast<char*>(out), "GPU-XX", 21);
      return HSA_STATUS_SUCCESS;
    case HSA_AGENT_INFO_NODE:
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID:
      return put<uint32_t>(out, device + 1);
    case HSA_AMD_AGENT_INFO_BDFID:
      return put<uint32_t>(out, (device + 1) << 8);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
      return put<uint16_t>(out, 1);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
      return put(out, std::array<uint16_t, 3>{1024, 1024, 1024});
    case HSA_AGENT_INFO_EXTENSIONS:
      return put(out, std::array<uint8_t, 128>{1 << HSA_EXTENSION_IMAGES});
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
      return put(out, false);
    case kMemoryAvailable:
      return put<uint64_t>(out, free_bytes(device));
    case kTimestampFrequency:
      return put<uint64_t>(out, 1'000'000'000);
    default:
      return put_words(out, key);
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t, hsa_status_t (*visit)(hsa_isa_t, void*),
                                    void* data) {
  SIM_ENTER();
  return visit({address_of(kIsa)}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t, hsa_isa_info_t key, void* out) {
  SIM_ENTER();
  if (key == HSA_ISA_INFO_NAME_LENGTH) return put<uint32_t>(out, sizeof kIsa);
  return key == HSA_ISA_INFO_NAME ? put(out, kIsa) : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}
