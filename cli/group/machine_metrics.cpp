// The series of devices and of users. Each stays once it has appeared, at 0 between jobs.
#include <map>

#include "cli/group/choice.h"
#include "cli/group/machine.h"
#include "cli/group/prometheus.h"

namespace vramshim {
namespace {

// One device, or one user on one device. `unlimited` stands for a figure that is not known.
struct Subject {
  Holding held;
  Counts counts;
  size_t total = unlimited;
  size_t not_ours = unlimited;
  size_t cap = unlimited;
  std::optional<Nanoseconds> idle;
};

using Subjects = std::map<std::string, Subject>;  // by their labels
using Of = const Subject&;

struct SubjectMetric {
  std::string_view name;
  std::string_view help;
  uint64_t (*value)(Of subject);
};

constexpr std::array common_metrics{
    SubjectMetric{"in_use_bytes", "Memory that processes hold, without their caches",
                  [](Of it) { return it.held.in_use; }},
    SubjectMetric{"cached_bytes", "Memory in their caches", [](Of it) { return it.held.cached; }},
    SubjectMetric{"spilled_bytes", "Their device memory that lies in host memory",
                  [](Of it) { return it.held.spilled; }},
    SubjectMetric{"peak_spilled_bytes", "Most that any running process has spilled at one time",
                  [](Of it) { return it.held.peak_spilled; }},
    SubjectMetric{"processes", "Processes under vramshim", [](Of it) { return it.held.processes; }},
    SubjectMetric{"allocations_total", "Allocations that succeeded",
                  [](Of it) { return it.counts.allocations; }},
    SubjectMetric{"cache_misses_total", "Allocations that no cache served",
                  [](Of it) { return it.counts.misses; }},
    SubjectMetric{"refusals_total", "Allocations that a cap or the driver refused",
                  [](Of it) { return it.counts.refusals; }},
    SubjectMetric{"spills_total", "Allocations that were placed in host memory",
                  [](Of it) { return it.counts.spills; }},
};

constexpr std::array device_only_metrics{
    SubjectMetric{"total_bytes", "The size of the device", [](Of it) { return it.total; }},
    SubjectMetric{"not_ours_bytes", "The rest of what its driver says is used",
                  [](Of it) { return it.not_ours; }},
};

constexpr std::array user_only_metrics{
    SubjectMetric{"limit_bytes", "The policy's cap for the user; absent if there is none",
                  [](Of it) { return it.cap; }},
    SubjectMetric{"idle_seconds", "Time for which all the user's processes have been idle",
                  [](Of it) -> uint64_t { return it.idle.value_or(0) / second; }},
};

std::string series_text(std::string_view scope, std::span<const SubjectMetric> metrics,
                        const Subjects& subjects) {
  std::string text;
  for (const SubjectMetric& metric : metrics) {
    text += prometheus::heading(scope, metric.name, metric.help);
    for (const auto& [labels, subject] : subjects) {
      text += prometheus::sample(scope, metric.name, labels, metric.value(subject));
    }
  }
  return text;
}

Subjects device_subjects(const Machine& machine, const std::vector<Tally>& tallies) {
  Subjects subjects;
  const auto subject_for = [&](const DeviceIdentity& device) -> Subject& {
    Subject& subject = subjects[prometheus::device_labels(device)];
    if (!device.is_host()) subject.total = device.total_bytes;
    return subject;
  };
  for (const Tally& tally : tallies) subject_for(tally.device).counts += tally.counts;
  for (const MachineDevice& device : machine.devices) {
    Subject& subject = subject_for(device.identity);
    subject.held = device.ours;
    subject.not_ours = device.not_ours().value_or(unlimited);
  }
  return subjects;
}

Subjects user_subjects(const Machine& machine, const std::vector<Tally>& tallies) {
  Subjects subjects;
  const auto subject_for = [&](uid_t user, const DeviceIdentity& device) -> Subject& {
    const auto [found, is_new] = subjects.try_emplace(prometheus::label("user", user_name(user)) +
                                                      "," + prometheus::device_labels(device));
    if (is_new) found->second.cap = policy_cap(user, device);
    return found->second;
  };
  for (const Tally& tally : tallies) subject_for(tally.user, tally.device).counts += tally.counts;
  for (const ProcessView& process : machine.processes) {
    Subject& subject = subject_for(process.user, process.device);
    subject.held.add(process);
    const Nanoseconds idle = process.idle ? process.idle->at_least : 0;
    subject.idle = std::min(idle, subject.idle.value_or(idle));
  }
  return subjects;
}

}  // namespace

std::string machine_metrics(const Machine& machine, const std::vector<Tally>& tallies,
                            bool with_devices) {
  std::string text;
  if (with_devices) {
    const Subjects devices = device_subjects(machine, tallies);
    text += series_text("device", device_only_metrics, devices);
    text += series_text("device", common_metrics, devices);
  }
  const Subjects users = user_subjects(machine, tallies);
  return text + series_text("user", common_metrics, users) +
         series_text("user", user_only_metrics, users);
}

}  // namespace vramshim
