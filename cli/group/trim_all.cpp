#include <fmt/core.h>

#include <map>
#include <set>

#include "base/wording.h"
#include "cli/command.h"
#include "cli/group/columns.h"
#include "cli/group/machine.h"
#include "tracker/group/control.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

// A process looks at its board twice a second, and may then wait most of a second for its device.
constexpr Nanoseconds time_to_notice = 700 * millisecond;
constexpr Nanoseconds time_to_answer = 3 * second;

struct TrimRequest {
  const ProcessView* process;
  uint64_t number;

  bool is_open() const {
    const BoardEntry& entry = *process->entry;
    return entry.trims_done < number && token_holder(entry.described, process->user);
  }
  bool has_listener() const { return process->entry->has_listener != 0; }
};

// This wakes members at once, and reaches those who are on no board. Returns who has not answered.
std::set<int> trim_groups(const Survey& groups, Nanoseconds deadline) {
  std::set<int> silent;
  for (const RunningGroup& group : groups.running) {
    try {
      GroupFile file(group.name, GroupFile::Access::write);
      for (const int pid : trim_group(file, deadline - now())) silent.insert(pid);
    } catch (const GroupError&) {  // NOLINT(bugprone-empty-catch): it has ended since
    }
  }
  return silent;
}

// Leaves the requests that are still open.
void await_answers(std::vector<TrimRequest>& requests, Nanoseconds start) {
  for (;; sleep_for(5 * millisecond)) {
    std::erase_if(requests, [](const TrimRequest& request) { return !request.is_open(); });
    const bool any_listens = std::ranges::any_of(requests, &TrimRequest::has_listener);
    if (requests.empty() || now() - start > (any_listens ? time_to_answer : time_to_notice)) return;
  }
}

void print_returns(const Machine& before, const Machine& after) {
  const auto cached_on = [](const Machine& machine, const DeviceIdentity& device) {
    size_t bytes = 0;
    for (const ProcessView& process : machine.processes) {
      if (is_same_device(process.device, device)) bytes += process.totals.cached;
    }
    return bytes;
  };
  bool is_any_cached = false;
  for (const MachineDevice& device : before.devices) {
    const size_t had = cached_on(before, device.identity);
    if (had == 0) continue;
    is_any_cached = true;
    const size_t has = cached_on(after, device.identity);
    fmt::print("{}: {} given back, {} still cached\n", printable(device_label(device.identity)),
               format_size(minus_or_zero(had, has)), format_size(has));
  }
  if (!is_any_cached) fmt::print("Nothing is cached.\n");
}

std::string process_phrase(const ProcessView& process) {
  return fmt::format("PID {} ({})", process.pid_here,
                     shortened(without_folder(process.command), 40, 0));
}

}  // namespace

void trim_all_caches(const GroupChoice& choice) {
  const Machine before = survey_machine(choice);
  const Nanoseconds start = now();
  std::vector<TrimRequest> requests;
  for (const ProcessView& process : before.processes) {
    if (process.entry == nullptr || process.totals.cached == 0) continue;
    requests.push_back({&process, ++process.entry->trims_asked});
  }
  trim_groups(before.groups, start);  // so that one that is silent holds up no other
  const std::set<int> silent_members = trim_groups(before.groups, start + time_to_answer);
  await_answers(requests, start);
  print_returns(before, survey_machine(choice));

  std::set<std::string> silent;
  for (const ProcessView& process : before.processes) {
    if (process.entry == nullptr && silent_members.contains(process.pid)) {
      silent.insert(process_phrase(process));
    }
  }
  for (const TrimRequest& request : requests) silent.insert(process_phrase(*request.process));
  if (silent.empty()) return;
  std::fflush(stdout);
  throw CommandError(
      fmt::format(
          "no answer within {} from {}: stopped, waiting for a busy device, or under DECAY=off",
          format_duration(time_to_answer), joined(std::vector(silent.begin(), silent.end()), ", ")),
      1);
}

}  // namespace vramshim
