#include "cli/group/hardware.h"

#include <algorithm>
#include <filesystem>

#include "base/device_names.h"
#include "base/loader.h"
#include "base/run.h"
#include "base/text.h"

namespace vramshim {
namespace {

using NvmlDevice = void*;

// Past our own dlsym: inside a capped job the hooks would show the cap as the device.
template <class... Arguments>
bool call_nvml(const char* name, Arguments... arguments) {
  static void* const library = load_privately("libnvidia-ml.so.1");
  void* function = library != nullptr ? libc_dlsym()(library, name) : nullptr;
  return function != nullptr &&
         reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

std::string nvml_text(const char* name, NvmlDevice device) {
  std::array<char, 96> text{};
  call_nvml(name, device, text.data(), static_cast<unsigned>(text.size()));
  return text.data();
}

void add_nvidia_gpu(std::vector<Gpu>& gpus, NvmlDevice device, unsigned index) {
  struct Memory {
    unsigned version = sizeof(Memory) | 2U << 24;
    uint64_t total = 0, reserved = 0, free = 0, used = 0;
  } memory;
  const std::string uuid = nvml_text("nvmlDeviceGetUUID", device);
  if (uuid.size() < 4 || !call_nvml("nvmlDeviceGetMemoryInfo_v2", device, &memory)) return;
  // CUDA leaves out what the driver reserves, and has "GPU-" where NVML has "MIG-".
  gpus.push_back({{"cuda", static_cast<int>(index), "GPU" + uuid.substr(3),
                   nvml_text("nvmlDeviceGetName", device), memory.total - memory.reserved},
                  memory.used});
}

void add_nvidia_gpus(std::vector<Gpu>& gpus) {
  constexpr unsigned most_instances = 8;
  static const bool is_started = call_nvml("nvmlInit_v2");
  unsigned count = 0;
  if (!is_started || !call_nvml("nvmlDeviceGetCount_v2", &count)) return;
  for (unsigned index = 0; index < count; ++index) {
    NvmlDevice device = nullptr;
    if (!call_nvml("nvmlDeviceGetHandleByIndex_v2", index, &device)) continue;
    const size_t before = gpus.size();
    for (unsigned part = 0; part < most_instances; ++part) {
      NvmlDevice instance = nullptr;
      if (call_nvml("nvmlDeviceGetMigDeviceHandleByIndex", device, part, &instance)) {
        add_nvidia_gpu(gpus, instance, index);
      }
    }
    if (gpus.size() == before) add_nvidia_gpu(gpus, device, index);
  }
}

// The amdgpu driver has a file for each figure, in a folder named by the PCI address.
void add_amd_gpus(std::vector<Gpu>& gpus) {
  std::error_code no_driver;
  const std::filesystem::directory_iterator listing("/sys/bus/pci/drivers/amdgpu", no_driver);
  std::vector<std::filesystem::path> folders(begin(listing), end(listing));
  std::ranges::sort(folders);
  for (int index = 0; const std::filesystem::path& folder : folders) {
    const auto text = [&](const char* file) {
      const std::string content = read_proc_file((folder / file).c_str());
      return content.substr(0, content.find('\n'));
    };
    const auto number = [&](const char* file) {
      return std::strtoull(text(file).c_str(), nullptr, 10);
    };
    const size_t total = number("mem_info_vram_total");
    if (total == 0) continue;
    gpus.push_back({{"hip", index++, amd_device_name(text("unique_id"), folder.filename().string()),
                     text("product_name"), total},
                    number("mem_info_vram_used")});
  }
}

}  // namespace

std::vector<Gpu> find_gpus() {
  std::vector<Gpu> gpus;
  add_nvidia_gpus(gpus);
  add_amd_gpus(gpus);
  return gpus;
}

}  // namespace vramshim
