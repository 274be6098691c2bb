#include "tracker/group/registry.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/errno_guard.h"
#include "base/run.h"

namespace vramshim {
namespace {

constexpr Nanoseconds one_departure = 100 * millisecond;

// Its lock goes with its address space, which outlives it while anyone, such as ps, is reading
// that.
bool is_known_to_have_ended(const GroupEntry& entry) {
  const ErrnoGuard errno_guard;
  return kill(entry.pid, 0) != 0 && errno == ESRCH && entry.pid_namespace != 0 &&
         entry.pid_namespace == own_pid_namespace();
}

void note_departure(GroupLayout& group, const GroupEntry& entry) {
  const uint32_t place = entry.device;
  if (place == 0 || place > group.devices.size()) return;
  GroupDevice& device = group.devices[place - 1];
  // A job's processes tend to die together.
  if (now() - device.last_departure.exchange(now()) > one_departure) device.last_departed_bytes = 0;
  device.last_departed_bytes += entry.claimed;
}

// Keeps a dead member's counts in its device's sum.
void vacate(GroupLayout& group, GroupEntry& entry) {
  if (entry.is_alive()) note_departure(group, entry);
  entry.life = (entry.life | 1) + 1;
  if (const uint32_t place = entry.device.exchange(0);
      place != 0 && place <= group.devices.size()) {
    GroupDevice& device = group.devices[place - 1];
    device.departed.absorb(entry.stats);
    if (entry.owes_report()) device.unreported.add_shared(1);
  }
  entry.claimed = entry.asking = entry.bytes_wanted = entry.slack = 0;
  entry.answers = entry.requests.load();
  entry.reserved = entry.overhead = entry.peak_reserved = {};
  entry.has_reported = false;
  entry.stats = {};
}

}  // namespace

uint32_t own_pid_namespace() {
  struct stat status{};
  return stat("/proc/self/ns/pid", &status) == 0 ? static_cast<uint32_t>(status.st_ino) : 0;
}

bool is_present(const GroupFile& file, const GroupEntry& entry) {
  return entry.is_alive() && file.is_held(1 + (&entry - file.layout().entries.data())) &&
         !is_known_to_have_ended(entry);
}

bool has_launcher(const GroupFile& file) { return file.is_held(0); }

bool reap(const GroupFile& file, const GroupDevice* only) {
  bool found = false;
  for (GroupEntry& entry : file.layout().used_entries()) {
    if (only != nullptr &&
        (entry.device != file.layout().place_of(*only) || entry.claimed + entry.asking == 0)) {
      continue;
    }
    // Read first: if a new member takes the entry meanwhile, the exchange fails.
    uint64_t life = entry.life;
    if (life % 2 == 0 || is_present(file, entry)) continue;
    note_departure(file.layout(), entry);
    entry.life.compare_exchange_strong(life, life + 1);
    found = true;
  }
  return found;
}

void reap_casually(const GroupFile& file) {
  GroupLayout& group = file.layout();
  const auto members = static_cast<Nanoseconds>(group.used_entries().size());
  Nanoseconds last = group.last_casual_reap;
  const Nanoseconds time = now();
  const bool is_due = last > time || last < time - 100 * members * members;
  if (is_due && group.last_casual_reap.compare_exchange_strong(last, time)) reap(file);
}

void renew_if_unused(const GroupFile& file) {
  GroupLayout& group = file.layout();
  std::vector<std::pair<std::atomic<uint64_t>*, uint64_t>> caps{
      {&group.launcher_cap, group.launcher_cap}, {&group.changed_cap, group.changed_cap}};
  for (GroupDevice& device : group.devices) {
    if (device.key == 0) break;
    caps.emplace_back(&device.asked_cap, device.asked_cap);
    caps.emplace_back(&device.changed_cap, device.changed_cap);
  }
  if (file.is_any_held()) return;
  reap(file);
  // Another arrival may have set its own cap since we looked.
  for (auto& [word, seen] : caps) word->compare_exchange_strong(seen, 0);
  for (GroupDevice& device : group.devices) {
    if (device.key == 0) break;
    device.peak_reserved = device.overhead_at_peak = {};
    device.departed.peak_live = device.departed.peak_used = {};
  }
}

GroupDevice& find_or_add_device(const GroupFile& file, uint64_t key) {
  for (GroupDevice& device : file.layout().devices) {
    uint64_t found = 0;
    if (device.key.compare_exchange_strong(found, key) || found == key) return device;
  }
  file.fail(fmt::format("is full: it holds {} devices", file.layout().devices.size()));
}

GroupDevice& enrol_device(const GroupFile& file, const DeviceIdentity& identity) {
  GroupDevice& device = find_or_add_device(file, device_key(identity.api, identity.uuid));
  if (device.is_described) return device;
  store_text(device.api, identity.api);
  store_text(device.uuid, identity.uuid);
  store_text(device.name, identity.name);
  device.index = identity.index;
  device.total_bytes = identity.total_bytes;
  if (!file.name().is_shared() && !has_launcher(file)) device.first_arrival = now();
  device.is_described = true;
  return device;
}

GroupEntry& enrol_member(GroupFile& file, const GroupDevice& device, const GroupEntry* with_bell) {
  GroupLayout& group = file.layout();
  size_t next = 0;
  const auto next_byte = [&]() -> std::optional<size_t> {
    while (next < group.used_entries().size() && group.entries[next].is_alive()) ++next;
    return next < group.entries.size() ? std::optional(1 + next++) : std::nullopt;
  };
  const auto take_entry = [&] {
    next = 0;
    return file.hold_one_of(next_byte, GroupFile::Hold::alone).has_value();
  };
  reap_casually(file);
  if (!take_entry() && !(reap(file) && take_entry())) {
    file.fail(fmt::format("is full: it has {} places, one for each process on each device",
                          group.entries.size()));
  }
  GroupEntry& entry = group.entries[next - 1];
  const size_t known = std::min(group.used_entries().size(), next - 1);
  file.reserve_pages(&group.entries[known], (next - known) * sizeof entry);
  uint32_t used = group.entries_ever_used;
  while (used < next && !group.entries_ever_used.compare_exchange_weak(used, next)) {
  }

  vacate(group, entry);
  entry.entry_with_bell = (with_bell != nullptr ? with_bell : &entry) - group.entries.data();
  entry.pid = getpid();
  entry.pid_namespace = own_pid_namespace();
  entry.user = geteuid();
  entry.rank = launcher_rank().value_or(-1);
  std::string command;
  for (const std::string& word : command_line()) command += (command.empty() ? "" : " ") + word;
  store_text(entry.command, command);
  entry.device = group.place_of(device);
  ++entry.life;
  return entry;
}

}  // namespace vramshim
