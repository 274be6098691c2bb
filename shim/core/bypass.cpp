#include "shim/core/bypass.h"

#include <unistd.h>

#include "base/knobs.h"
#include "base/loaded_object.h"
#include "base/log.h"
#include "base/policy/in_force.h"
#include "base/process_knobs.h"
#include "base/run.h"
#include "shim/vendors.h"

namespace vramshim {
namespace {

VendorLibrary& library_of(std::span<const Hook> hooks) { return hooks.front().real->library(); }

// Neither of these questions starts a driver. A launcher that only counts devices makes no context.
bool cuda_has_started() {
  constexpr Status deinitialised = 4;
  VendorLibrary& driver = library_of(cuda_hooks());
  auto* get_context = reinterpret_cast<Status (*)(void**)>(driver.own_function("cuCtxGetCurrent"));
  auto* get_primary = reinterpret_cast<Status (*)(int, unsigned*, int*)>(
      driver.own_function("cuDevicePrimaryCtxGetState"));
  if (get_context == nullptr || get_primary == nullptr) return false;
  void* context = nullptr;
  if (get_context(&context) == deinitialised || context != nullptr) return true;
  unsigned flags = 0;
  int is_active = 0;
  for (int device = 0; is_active == 0 && get_primary(device, &flags, &is_active) == success;) {
    ++device;
  }
  return is_active != 0;
}

bool rocr_has_started() {
  constexpr int major_version = 0;
  void* get_info = library_of(hsa_hooks()).own_function("hsa_system_get_info");
  uint16_t version = 0;
  return get_info != nullptr &&
         reinterpret_cast<Status (*)(int, void*)>(get_info)(major_version, &version) == success;
}

// As RTLD_DEEPBIND leaves a library. Workers that end by _exit cannot report that themselves.
bool any_library_is_bound_past_us() {
  for (const auto hooks : all_hooks()) {
    for (const Hook& hook : hooks) hook.real->own();  // not while the loader's list is locked
  }
  void* const real_dlsym = reinterpret_cast<void*>(libc_dlsym());
  bool found = false;
  for_each_loaded_object([&](const dl_phdr_info& object) {
    DynamicSymbols(object).for_each_binding([&](const DynamicSymbols::Binding& binding) {
      if (binding.name == "dlsym") found |= *binding.slot == real_dlsym;
      if (const Hook* hook = hook_named(binding.name)) found |= hook->real->is_own(*binding.slot);
    });
  });
  return found;
}

}  // namespace

void warn_if_bypassed(bool is_forked) {
  const bool may_have_cap = any_variable_starts_with(
      {"VRAMSHIM_LIMIT", "VRAMSHIM_HOST_LIMIT", "VRAMSHIM_GROUP", hami_variable});
  const auto check = [&](const char* file, auto* hooks, bool (*has_started)()) {
    if (!is_file_loaded(file)) return;
    const bool has_policy = std::getenv(policy_variable) != nullptr || !policy_paths({}).empty();
    if (!has_policy && (!may_have_cap || read_knobs(environ).knobs.disable)) return;
    // It cannot be asked in another namespace, nor by a build without its vendor.
    const bool is_in_reach = hooks != nullptr && library_of(hooks()).is_loaded();
    const bool was_used = is_in_reach && has_started();
    if (!was_used && (is_forked || (is_in_reach && !any_library_is_bound_past_us()))) return;
    const Knobs knobs = (has_policy ? read_process_knobs() : read_knobs(environ)).knobs;
    if (knobs.disable || !(knobs.has_cap() || policy_in_force().has_cap())) return;
    set_log_level(knobs.log);
    log(LogLevel::warn,
        "{} was loaded but none of its calls reached vramshim: if the program allocated GPU "
        "memory, the cap was bypassed (by RTLD_DEEPBIND, dlmopen or dlvsym)",
        file);
  };
  check("libcuda.so", cuda_hooks, cuda_has_started);
  check("libamdhip64", hip_hooks, rocr_has_started);
}

}  // namespace vramshim
