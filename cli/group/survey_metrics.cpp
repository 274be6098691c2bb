// The series of groups. No series is per process: each new PID would cost the server a new one.
#include <array>

#include "cli/group/choice.h"
#include "cli/group/prometheus.h"
#include "cli/group/survey.h"

namespace vramshim {
namespace {

using prometheus::device_labels, prometheus::heading, prometheus::label, prometheus::sample;

struct Metric {
  std::string_view name;
  std::string_view help;
  uint64_t (*value)(const DeviceView& view);  // `unlimited` leaves the series out
};

using View = const DeviceView&;

constexpr std::array device_metrics{
    Metric{"limit_bytes", "The group's cap on the device; absent if it has none",
           [](View view) { return view.cap; }},
    Metric{"in_use_bytes", "Memory that members hold, without their caches",
           [](View view) { return view.in_use(); }},
    Metric{"cached_bytes", "Memory in the members' caches", [](View view) { return view.cached; }},
    Metric{"reserved_bytes", "Memory charged to the cap", [](View view) { return view.reserved; }},
    Metric{"peak_reserved_bytes", "Most memory charged to the cap at one time",
           [](View view) { return view.sum->ledger.peak_reserved(); }},
    Metric{"members", "Processes of the group on the device",
           [](View view) { return view.members.size(); }},
    Metric{"allocations_total", "Allocations that succeeded",
           [](View view) { return view.sum->totals().allocations; }},
    Metric{"cache_hits_total", "Allocations served from a cache",
           [](View view) { return view.sum->cache_hits(); }},
    Metric{"refusals_total", "Allocations that the cap or the driver refused",
           [](View view) -> uint64_t { return view.sum->stats.refusals; }},
    Metric{"spilled_bytes", "The members' device memory that lies in host memory",
           spilled_by_members},
    Metric{"peak_spilled_bytes", "Most that any member has spilled at one time",
           [](View view) { return view.sum->totals().peak_spilled; }},
    Metric{"spills_total", "Allocations that were placed in host memory",
           [](View view) { return view.sum->totals().spills; }},
};

std::string group_labels(const GroupName& name) {
  return label("group", name.name) + "," +
         label("user", name.is_shared() ? "" : user_name(name.owner));
}

}  // namespace

std::string survey_metrics(const Survey& survey) {
  std::string text = heading("group", "up", "1 for a running group, 0 for one that cannot be read");
  for (const auto& group : survey.running)
    text += sample("group", "up", group_labels(group.name), 1);
  for (const auto& group : survey.unreadable)
    text += sample("group", "up", group_labels(group.name), 0);

  for (const Metric& metric : device_metrics) {
    text += heading("group", metric.name, metric.help);
    for (const auto& [name, devices] : survey.running) {
      const std::string labels = group_labels(name) + ",";
      for (const DeviceView& view : devices) {
        text += sample("group", metric.name, labels + device_labels(view.sum->device),
                       metric.value(view));
      }
    }
  }
  return text;
}

}  // namespace vramshim
