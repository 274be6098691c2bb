#include <fmt/core.h>

#include "base/text.h"
#include "cli/group/choice.h"
#include "cli/group/columns.h"
#include "cli/group/machine.h"

namespace vramshim {
namespace {

std::string gpu_label(const DeviceIdentity& device) {
  return device.is_host() ? "pin" : std::to_string(device.index);
}

std::string size_or(std::optional<size_t> bytes, const char* otherwise) {
  return bytes && bytes != unlimited ? format_size(*bytes) : otherwise;
}

std::string short_duration(Nanoseconds duration) {
  const Nanoseconds seconds = duration / second;
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < 3600) return fmt::format("{}m", seconds / 60);
  if (seconds < 86400) return fmt::format("{}h", seconds / 3600);
  return fmt::format("{}d", seconds / 86400);
}

std::string idle_phrase(const std::optional<ProcessView::Idle>& idle) {
  if (!idle) return "?";
  const std::string least = short_duration(idle->at_least);
  const std::string most = short_duration(idle->at_most);
  const bool is_close = idle->at_most - idle->at_least <= std::max(2 * second, idle->at_most / 4);
  return is_close || least == most ? least : least + "-" + most;
}

std::string devices_text(const Machine& machine) {
  const auto row = [](const std::string& gpu, const std::string& name, const auto&... sizes) {
    return fmt::format("{:>3} {}", gpu, padded(name, 25)) + (fmt::format(" {:>9}", sizes) + ...) +
           "\n";
  };
  std::string text = row("GPU", "NAME", "TOTAL", "IN USE", "CACHED", "SPILLED", "NOT OURS");
  for (const MachineDevice& device : machine.devices) {
    const DeviceIdentity& identity = device.identity;
    const bool is_host = identity.is_host();
    text += row(gpu_label(identity), is_host ? identity.api + " pinned host memory" : identity.name,
                is_host ? "-" : format_size(identity.total_bytes), format_size(device.ours.in_use),
                format_size(device.ours.cached), is_host ? "-" : format_size(device.ours.spilled),
                size_or(device.not_ours(), is_host ? "-" : "?"));
  }
  return machine.devices.empty() ? "No GPU was found.\n" : text;
}

std::string processes_text(const Machine& machine) {
  if (machine.processes.empty()) return "No process is using a GPU under vramshim.\n";
  const bool any_spilled = std::ranges::any_of(
      machine.processes, [](const ProcessView& process) { return process.totals.spills > 0; });
  const auto row = [&](const auto& pid, const std::string& user, const auto& gpu,
                       const auto& in_use, const auto& cached, const auto& spilled, const auto& cap,
                       const auto& idle, const std::string& command) {
    return fmt::format("{:>7} {} {:>3} {:>9} {:>9}{} {:>9} {:>7} {}\n", pid, padded(user, 8), gpu,
                       in_use, cached, any_spilled ? fmt::format(" {:>9}", spilled) : "", cap, idle,
                       printable(command));
  };
  std::string text =
      row("PID", "USER", "GPU", "IN USE", "CACHED", "SPILLED", "CAP", "IDLE", "COMMAND");
  for (const ProcessView& process : machine.processes) {
    text +=
        row(process.pid_here, user_name(process.user),
            gpu_label(machine.device(process.device).identity), format_size(process.in_use()),
            format_size(process.totals.cached), format_size(process.totals.spilled),
            size_or(process.cap, "-"), idle_phrase(process.idle), without_folder(process.command));
  }
  return text;
}

// A name is never cut, since `limit` and `trim` take it.
std::string groups_text(const Machine& machine) {
  constexpr size_t name_width = 28;
  const auto row = [](const std::string& name, const std::string& user, const auto& gpu,
                      const auto& in_use, const auto& cached, const auto& cap,
                      const auto& refusals) {
    const bool has_own_line = columns_of(name) > name_width;
    return fmt::format("{}{} {} {:>3} {:>9} {:>9} {:>9} {:>8}\n", has_own_line ? name + "\n" : "",
                       padded(has_own_line ? "" : name, name_width), padded(user, 8), gpu, in_use,
                       cached, cap, refusals);
  };
  std::string text;
  for (const auto& [name, devices] : machine.groups.running) {
    const std::string user = name.is_shared() ? "shared" : user_name(name.owner);
    if (devices.empty()) text += row(printable(name.name), user, "-", "-", "-", "-", "-");
    for (const DeviceView& view : devices) {
      text += row(printable(name.name), user, gpu_label(machine.device(view.sum->device).identity),
                  format_size(view.in_use()), format_size(view.cached), size_or(view.cap, "-"),
                  uint64_t{view.sum->stats.refusals});
    }
  }
  if (text.empty()) return text;
  return "\n" + row("GROUP", "USER", "GPU", "IN USE", "CACHED", "CAP", "REFUSALS") + text;
}

}  // namespace

std::string machine_text(const Machine& machine) {
  return devices_text(machine) + "\n" + processes_text(machine) + groups_text(machine);
}

}  // namespace vramshim
