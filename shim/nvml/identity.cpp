#include "shim/nvml/identity.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "shim/vendors.h"

namespace vramshim::nvml {
namespace {

// NVML's UUIDs start with "GPU-" or "MIG-"; CUDA has only the digits.
std::string with_prefix(std::string_view prefix, std::string_view uuid) {
  return std::string(prefix).append(uuid.substr(std::min(uuid.size(), prefix.size())));
}

std::string text_of(auto& real, Handle device) {
  Text text{};
  return real(device, text.data(), text.size() - 1) == success ? text.data() : "";
}

std::string_view setting(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

// The UUIDs in the order that CUDA_VISIBLE_DEVICES counts in; none if that cannot be told. CUDA
// puts the fastest first, and GPUs of one model in the order of their PCI addresses.
std::vector<std::string> cuda_order() {
  const bool is_by_address = setting("CUDA_DEVICE_ORDER") == "PCI_BUS_ID";
  std::map<std::array<unsigned, 3>, std::string> by_address;
  std::string model;
  unsigned count = 0;
  real_nvmlDeviceGetCount_v2(&count);
  for (unsigned index = 0; index < count; ++index) {
    Handle device = nullptr;
    PciInfo pci;
    // CUDA, too, leaves out a GPU that we may not open.
    if (real_nvmlDeviceGetHandleByIndex_v2(index, &device) != success) continue;
    const std::string name = text_of(real_nvmlDeviceGetName, device);
    const std::string uuid = cuda_uuid(device);
    if (by_address.empty()) model = name;
    if (uuid.empty() || (name != model && !is_by_address) ||
        real_nvmlDeviceGetPciInfo_v3(device, &pci) != success) {
      return {};
    }
    by_address[{pci.domain, pci.bus, pci.device}] = uuid;
  }
  std::vector<std::string> order;
  order.reserve(by_address.size());
  for (const auto& [address, uuid] : by_address) order.push_back(uuid);
  return order;
}

std::optional<int> foreseen_index(const std::string& uuid) {
  const std::vector<std::string> order = cuda_order();
  const auto count = static_cast<int>(order.size());
  const auto place = static_cast<int>(std::ranges::find(order, uuid) - order.begin());
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return place < count ? std::optional(place) : std::nullopt;

  // Indices or the starts of UUIDs, up to the first bad entry.
  for (int index = 0;; ++index) {
    const std::string_view rest = visible;
    std::string_view entry = rest.substr(0, rest.find(','));
    const bool is_last = entry.size() == rest.size();
    visible += entry.size() + 1;
    entry.remove_prefix(std::min(entry.size(), entry.find_first_not_of(' ')));
    if (entry.starts_with("GPU-") || entry.starts_with("MIG-")) {
      if (uuid.starts_with(with_prefix("GPU-", entry))) return index;
    } else {
      const int number = parse_count(entry).value_or(count);
      if (number >= count) return std::nullopt;
      if (number == place) return index;
    }
    if (is_last) return std::nullopt;
  }
}

}  // namespace

std::string cuda_uuid(Handle device) {
  const std::string uuid = text_of(real_nvmlDeviceGetUUID, device);
  unsigned is_split = 0;
  unsigned pending = 0;
  if (uuid.starts_with("GPU-")) real_nvmlDeviceGetMigMode(device, &is_split, &pending);
  return uuid.empty() || is_split != 0 ? "" : with_prefix("GPU-", uuid);
}

Status find_by_cuda_uuid(const std::string& uuid, Handle& device) {
  const Status status = real_nvmlDeviceGetHandleByUUID(uuid.c_str(), &device);
  if (status == success) return status;
  return real_nvmlDeviceGetHandleByUUID(with_prefix("MIG-", uuid).c_str(), &device);
}

std::optional<int> cuda_index(const std::string& uuid) {
  if (!cuda_hooks().front().real->library().is_loaded()) return foreseen_index(uuid);
  int index = 0;
  // A driver that has not been started describes no device.
  for (; const auto device = cuda_vendor().describe(index); ++index) {
    if (device->uuid == uuid) return index;
  }
  return index > 0 ? std::nullopt : foreseen_index(uuid);
}

}  // namespace vramshim::nvml
