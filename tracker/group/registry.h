// Who is in a group: arrivals, and the departures that the kernel's locks reveal.
#pragma once

#include "tracker/account.h"
#include "tracker/group/file.h"
#include "tracker/group/layout.h"

namespace vramshim {

uint32_t own_pid_namespace();  // 0 if unknown

// Asks the kernel.
bool is_present(const GroupFile& file, const GroupEntry& entry);
bool has_launcher(const GroupFile& file);

// Stops counting the members that have died: those with memory on `only`, or all. True if there was
// one. Each question walks the kernel's list of locks, so the cost is the square of the group.
bool reap(const GroupFile& file, const GroupDevice* only = nullptr);
// For where a short delay does no harm. It keeps the whole group's cost to a small share of a core.
void reap_casually(const GroupFile& file);

// Forgets the caps and peaks of a group that nobody uses: they were another job's.
void renew_if_unused(const GroupFile& file);

// These throw a GroupError if the group is full.
GroupDevice& find_or_add_device(const GroupFile& file, uint64_t key);
GroupDevice& enrol_device(const GroupFile& file, const DeviceIdentity& identity);
GroupEntry& enrol_member(GroupFile& file, const GroupDevice& device, const GroupEntry* with_bell);

}  // namespace vramshim
