#include "tracker/group/view.h"

#include "base/text.h"
#include "tracker/group/control.h"
#include "tracker/group/registry.h"

namespace vramshim {
namespace {

size_t cap_on(const GroupFile& file, uint64_t word, size_t device_total) {
  const auto cap = word == 0 ? unlimited : CapWord::decode(word, device_total);
  if (!cap) file.fail("is damaged: its cap cannot be read");
  return *cap;
}

MemberView view_member(const GroupEntry& entry) {
  // Its figure for the vendor's pools may be old, but not its own blocks'.
  Totals totals = entry.stats.totals();
  totals.cached = entry.cached();
  return {.pid = entry.pid,
          .pid_namespace = entry.pid_namespace,
          .user = entry.user,
          .rank = entry.rank < 0 ? std::nullopt : std::optional(entry.rank),
          .command = load_text(entry.command),
          .reserved = entry.reserved,
          .overhead = entry.overhead,
          .peak_reserved = entry.peak_reserved,
          .refusals = entry.stats.refusals,
          .cache_hits = entry.stats.cache_hits(),
          .totals = totals,
          .suballocator_idle = entry.stats.suballocator_idle()};
}

Unreported view_unreported(const GroupEntry& entry, const DeviceView& view) {
  const MemberView member = view_member(entry);
  auto account = std::make_unique<Account>(view.sum->device,
                                           std::min<size_t>(view.cap, entry.stats.own_cap - 1));
  account->group = view.sum->group;
  account->stats = entry.stats;
  account->ledger.recall_peak(entry.peak_reserved, entry.overhead);
  account->ledger.commit(minus_or_zero(entry.reserved, entry.overhead));
  account->ledger.set_unseen(0, entry.overhead);
  return {{member.pid, member.rank, split(member.command, " ")}, std::move(account)};
}

DeviceView view_device(const GroupFile& file, const GroupDevice& device) {
  GroupLayout& group = file.layout();
  const DeviceIdentity identity{load_text(device.api), device.index, load_text(device.uuid),
                                load_text(device.name), device.total_bytes};
  DeviceView view;
  if (!identity.is_host()) view.cap = cap_on(file, group.present_cap(device), device.total_bytes);
  view.sum = std::make_unique<Account>(identity, view.cap);
  view.sum->group = file.name().name;
  view.sum->stats.absorb(device.departed);
  view.unreported_in_sum = device.unreported;
  for (const GroupEntry& entry : group.used_entries()) {
    if (entry.device != group.place_of(device)) continue;
    view.sum->stats.absorb(entry.stats);
    if (!is_present(file, entry)) {
      if (entry.owes_report()) view.unreported.push_back(view_unreported(entry, view));
      continue;
    }
    const MemberView& member = view.members.emplace_back(view_member(entry));
    view.reserved += member.reserved;
    view.suballocator_idle += member.suballocator_idle;
    view.cached += member.reserved - member.in_use();
  }
  // So that the ledger shows the group's peak as well as its present sum.
  view.sum->ledger.recall_peak(device.peak_reserved, device.overhead_at_peak);
  view.sum->ledger.commit(view.reserved);
  view.sum->stats.usage.front().held_back.set(view.cached);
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

std::optional<GroupCaps> group_caps(const GroupFile& file, const DeviceIdentity& identity) {
  if (!is_in_use(file)) return std::nullopt;
  const GroupLayout& group = file.layout();
  const auto device = std::ranges::find(group.devices, device_key(identity.api, identity.uuid),
                                        [](const GroupDevice& known) { return known.key.load(); });
  const GroupDevice unknown{};
  const GroupDevice& found = device != group.devices.end() ? *device : unknown;
  uint64_t settled = group.settled_cap(found);
  if (settled == 0) settled = group.listed_cap(identity.index);
  const uint64_t present = group.present_cap(found);
  if (settled == 0 && present == 0) return std::nullopt;
  return GroupCaps{cap_on(file, settled != 0 ? settled : present, identity.total_bytes),
                   cap_on(file, present != 0 ? present : settled, identity.total_bytes)};
}

}  // namespace vramshim
