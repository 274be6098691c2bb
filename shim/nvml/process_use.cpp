// NVML's figure for this process.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "shim/nvml/identity.h"
#include "shim/vendors.h"

namespace vramshim {
namespace nvml {
namespace {

constinit std::atomic<bool> is_started = false;

Status list_processes(Handle device, std::vector<ProcessInfo>& processes) {
  for (unsigned count = 64;;) {
    // Twice the room, since some 535 drivers write longer entries.
    processes.assign(size_t{2} * count, {});
    const unsigned offered = count;
    const Status status =
        real_nvmlDeviceGetComputeRunningProcesses_v3(device, &count, processes.data());
    if (status != insufficient_size || count <= offered) {
      processes.resize(status == success ? count : 0);
      return status;
    }
    count += 16;  // more may start meanwhile
  }
}

}  // namespace
}  // namespace nvml

// Our reference is never given back, so the program's own nvmlShutdown leaves NVML running.
void start_nvml() {
  if (dlopen(nvml::sonames[0], RTLD_LAZY) == nullptr) {
    dlerror();
    return;
  }
  nvml::library.prepare();
  if (nvml::real_nvmlInit_v2() == success) nvml::is_started = true;
}

ProcessUse process_use(const DeviceIdentity& identity) {
  using namespace nvml;
  if (!library.is_prepared) return {.lack = "libnvidia-ml.so.1 cannot be loaded"};
  if (!is_started) return {.lack = "NVML does not start"};
  Handle device = nullptr;
  if (find_by_cuda_uuid(identity.uuid, device) != success) {
    return {.lack = "NVML does not know the device"};
  }
  std::vector<ProcessInfo> processes;
  if (const Status status = list_processes(device, processes); status != success) {
    constexpr Status no_permission = 4;
    return {.lack = status == no_permission ? "NVML gives no permission to list processes"
                                            : "NVML cannot list the device's processes"};
  }
  const auto own = std::ranges::find(processes, static_cast<unsigned>(getpid()), &ProcessInfo::pid);
  if (own == processes.end()) {
    return {.lack = "NVML does not list this process, as in a container or under MPS"};
  }
  if (own->bytes == UINT64_MAX) return {.lack = "NVML has no figure for a process here"};
  return {own->bytes};
}

}  // namespace vramshim
