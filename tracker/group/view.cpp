#include "tracker/group/view.h"

#include <map>

#include "tracker/group/roll.h"

namespace vramshim {
namespace {

size_t cap_on(const GroupFile& file, uint64_t word, size_t device_total) {
  const auto cap = word == 0 ? unlimited : CapWord::decode(word, device_total);
  if (!cap) file.fail("is damaged: its cap cannot be read");
  return *cap;
}

bool has_member(const GroupFile& file) {
  return std::ranges::any_of(file.layout().used_entries(),
                             [&](const GroupEntry& entry) { return is_present(file, entry); });
}

MemberView view_member(const GroupEntry& entry) {
  return {.pid = entry.pid,
          .user = entry.user,
          .rank = entry.rank < 0 ? std::nullopt : std::optional(entry.rank),
          .command = load_text(entry.command),
          .reserved = entry.reserved,
          .overhead = entry.overhead,
          .peak_reserved = entry.peak_reserved,
          .refusals = entry.tally.refusals,
          .cache_hits = entry.tally.cache_hits(),
          .totals = entry.tally.totals()};
}

DeviceView view_device(const GroupFile& file, const GroupDevice& device) {
  GroupLayout& group = file.layout();
  const DeviceIdentity identity{load_text(device.api), device.index, load_text(device.uuid),
                                load_text(device.name), device.total_bytes};
  DeviceView view;
  if (!identity.is_host()) view.cap = cap_on(file, group.present_cap(device), device.total_bytes);
  view.sum = std::make_unique<Account>(identity, view.cap);
  view.sum->group = file.name().name;
  view.sum->tally.absorb(device.departed);
  view.unreported = device.unreported;
  for (const GroupEntry& entry : group.used_entries()) {
    if (entry.device != group.place_of(device)) continue;
    view.sum->tally.absorb(entry.tally);
    if (!is_present(file, entry)) {
      view.unreported += entry.owes_report() ? 1 : 0;
      continue;
    }
    const MemberView& member = view.members.emplace_back(view_member(entry));
    view.reserved += member.reserved;
    view.cached += member.reserved - member.in_use();
  }
  // So that the ledger shows the group's peak as well as its present sum.
  view.sum->ledger.charge(device.peak_reserved);
  view.sum->ledger.refund(device.peak_reserved);
  view.sum->ledger.charge(view.reserved);
  view.sum->tally.usage.front().held_back.set(view.cached);
  return view;
}

}  // namespace

std::vector<DeviceView> view_group(const GroupFile& file) {
  std::vector<DeviceView> views;
  for (const GroupDevice& device : file.layout().devices) {
    if (device.is_described != 0) views.push_back(view_device(file, device));
  }
  std::ranges::sort(views, {}, [](const DeviceView& view) {
    const DeviceIdentity& device = view.sum->device;
    return std::tuple(device.is_host(), device.api, device.index, device.uuid);
  });
  return views;
}

std::optional<size_t> group_cap(const GroupFile& file, const DeviceIdentity& identity) {
  if (!is_in_use(file)) return std::nullopt;
  const GroupLayout& group = file.layout();
  const auto device = std::ranges::find(group.devices, device_key(identity.api, identity.uuid),
                                        [](const GroupDevice& known) { return known.key.load(); });
  const GroupDevice unknown{};
  const uint64_t word = group.present_cap(device != group.devices.end() ? *device : unknown);
  return word == 0 ? std::nullopt : std::optional(cap_on(file, word, identity.total_bytes));
}

bool is_in_use(const GroupFile& file) { return has_launcher(file) || has_member(file); }

void retire_group(GroupFile& file) {
  file.layout().is_retiring = 1;
  if (!has_member(file)) file.remove();
  file.layout().is_retiring = 0;
}

bool change_cap(GroupFile& file, std::optional<Amount> cap, const std::string& uuid) {
  GroupLayout& group = file.layout();
  bool is_known = uuid.empty();
  if (uuid.empty()) group.changed_cap = CapWord::encode(cap);
  for (GroupDevice& device : group.devices) {
    if (uuid.empty()) {
      device.changed_cap = 0;
    } else if (device.key == device_key({}, uuid)) {
      device.changed_cap = CapWord::encode(cap);
      is_known = true;
    }
  }
  for (const GroupEntry& entry : group.used_entries()) {
    if (entry.is_alive()) group.ring(entry);
  }
  return is_known;
}

std::vector<int> trim_group(GroupFile& file, Nanoseconds patience) {
  std::map<const GroupEntry*, uint64_t> awaited;
  for (GroupEntry& entry : file.layout().used_entries()) {
    if (entry.spare() > 0 && is_present(file, entry)) {
      awaited[&entry] = file.layout().ask_to_shed(entry, unlimited);
    }
  }
  for (const Nanoseconds deadline = now() + patience; !awaited.empty() && now() < deadline;) {
    sleep_for(millisecond);
    std::erase_if(awaited, [&](const auto& request) {
      return request.first->answers >= request.second || !is_present(file, *request.first);
    });
  }
  std::vector<int> silent;
  for (const auto& [entry, request] : awaited) {
    if (std::ranges::find(silent, entry->pid) == silent.end()) silent.push_back(entry->pid);
  }
  return silent;
}

void hold_as_launcher(GroupFile& file, std::optional<Amount> cap, bool will_summarise) {
  renew_if_unused(file);
  std::optional<size_t> byte = 0;
  if (!file.hold_one_of([&] { return std::exchange(byte, std::nullopt); },
                        GroupFile::Hold::with_others)) {
    file.fail("is locked by another program");
  }
  if (cap) file.layout().launcher_cap = CapWord::encode(cap);
  file.layout().launcher_summarises = will_summarise ? 1 : 0;
}

}  // namespace vramshim
