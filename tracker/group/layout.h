// The group file, version 1. All zeros after the signature is an empty group.
//
// It has no lock that a killed or stopped process could keep. Each member writes its own entry, and
// is alive while the kernel holds its lock on byte 1 + the entry's index. Byte 0 is the launchers',
// and the byte after the last entry's is locked by all who need the file to keep its name.
#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <span>

#include "base/doorbell.h"
#include "tracker/stats.h"

namespace vramshim {

// A cap in one word, with a check, so that damage cannot pass for a higher cap. 0 is "not set".
class CapWord {
 public:
  static uint64_t encode(std::optional<Amount> cap);
  // Nothing if the word is damaged.
  static std::optional<size_t> decode(uint64_t word, size_t device_total);
};

struct GroupSignature {
  std::array<char, 16> magic{"vramshim group\n"};
  uint64_t version = 1;

  bool operator==(const GroupSignature&) const = default;
};

// One physical device, or one vendor's pinned memory.
struct GroupDevice {
  std::atomic<uint64_t> key;  // a hash of its UUID; 0 if this one is unused
  std::atomic<uint8_t> is_described;
  std::array<char, 8> api;
  std::array<char, 64> uuid;
  std::array<char, 128> name;
  int index;
  uint64_t total_bytes;

  std::atomic<uint64_t> asked_cap;    // by the first member that named one
  std::atomic<uint64_t> changed_cap;  // by `vramshim limit`

  // The driver may take a moment to free what a dead member held.
  std::atomic<Nanoseconds> last_departure;
  std::atomic<uint64_t> last_departed_bytes;

  Counter peak_reserved;
  Counter unreported;
  std::atomic<Nanoseconds> first_arrival;  // 0 in a file that cannot have had a forerunner
  Counter overhead_at_peak;                // 0 if a member of release 0.1.0 set the peak
  Stats departed;                          // its peaks are the whole group's
};

// One process on one device.
struct GroupEntry {
  static constexpr size_t slack_step = 512;

  std::atomic<uint64_t> life;     // odd while it is taken to be alive; never repeats
  std::atomic<uint32_t> device;   // 1 + its index; 0 if there is nothing here to count
  std::atomic<uint32_t> slack;    // its part of the group's, in steps of `slack_step`
  std::atomic<uint64_t> claimed;  // reserved, or reserved in flight
  std::atomic<uint64_t> asking;   // what `claimed` is to become, for the instant of a claim
  Counter reserved;
  Counter overhead;
  Counter peak_reserved;

  // Others ask for idle blocks through these. A process listens at its first entry's bell alone.
  std::atomic<uint64_t> bytes_wanted;
  std::atomic<uint64_t> requests;
  std::atomic<uint64_t> answers;
  std::atomic<uint64_t> bytes_shed;
  uint32_t entry_with_bell;
  Doorbell bell;

  int pid;
  uint32_t user;
  int rank;  // -1 for none
  std::atomic<uint8_t> has_reported;
  std::array<char, 140> command;
  std::atomic<uint8_t> is_silent;  // in a user's file: it did not answer the last poll
  uint32_t pid_namespace;          // 0 if unknown
  Stats stats;

  bool is_alive() const { return life % 2 == 1; }
  bool is_alive_on(uint32_t place) const { return is_alive() && device == place; }
  bool owes_report() const {
    return has_reported == 0 &&
           stats.totals().allocations + stats.totals().spills + stats.refusals > 0;
  }
  // `asking` is read first, the reverse of the order in which the two settle.
  size_t claimed_or_asking() const {
    const size_t asked = asking;
    return std::max<size_t>(asked, claimed);
  }
  // What it cannot give back, and the rest.
  size_t needed() const {
    return plus_or_max(minus_or_zero(stats.totals().used, stats.withheld), overhead);
  }
  size_t cached() const { return minus_or_zero(reserved, needed()); }
  size_t spare() const { return minus_or_zero(claimed, needed()); }
};

struct GroupLayout {
  GroupSignature signature;
  std::atomic<uint64_t> launcher_cap;
  std::array<std::atomic<uint64_t>, 64> launcher_caps_by_index;  // as each member counts devices
  std::atomic<uint64_t> changed_cap;
  std::atomic<uint8_t> launcher_summarises;
  std::atomic<uint32_t> entries_ever_used;  // the file has no pages for the rest
  std::atomic<Nanoseconds> last_casual_reap;
  std::array<GroupDevice, 64> devices;
  std::array<GroupEntry, 4096> entries;

  std::span<GroupEntry> used_entries() {
    return {entries.data(), std::min<size_t>(entries_ever_used, entries.size())};
  }
  uint32_t place_of(const GroupDevice& device) const { return 1 + (&device - devices.data()); }

  // The cap words that apply: as the members or their launcher asked, and as it is now.
  uint64_t listed_cap(int index) const {
    return static_cast<size_t>(index) < launcher_caps_by_index.size()
               ? launcher_caps_by_index[index].load()
               : 0;
  }
  uint64_t settled_cap(const GroupDevice& device) const;
  uint64_t present_cap(const GroupDevice& device) const;

  void ring(const GroupEntry& member) {
    entries[member.entry_with_bell % entries.size()].bell.ring();
  }
  // Returns the number that the member's `answers` will reach.
  uint64_t ask_to_shed(GroupEntry& member, size_t bytes);
};

static_assert(sizeof(GroupDevice) == 4736 && sizeof(GroupEntry) == 4608 &&
                  sizeof(GroupLayout) == 19178112,
              "another layout needs another version");

uint64_t device_key(std::string_view api, std::string_view uuid);

// Cuts `text` short if it must.
template <size_t size>
void store_text(std::array<char, size>& field, std::string_view text) {
  field[text.copy(field.data(), size - 1)] = '\0';
}

template <size_t size>
std::string load_text(const std::array<char, size>& field) {
  const std::array<char, size> copy = field;
  return {copy.begin(), std::ranges::find(copy, '\0')};
}

}  // namespace vramshim
