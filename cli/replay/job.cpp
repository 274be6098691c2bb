// Merges the scripts of a job's processes, by the wall clock.
#include <fmt/core.h>

#include <map>

#include "cli/command.h"
#include "cli/replay/script.h"

namespace vramshim::replay {
namespace {

// What a process leaves live goes when it ends.
void append_steps(Script& job, const Script& part, uint64_t start, uint64_t end) {
  if (job.slots + part.slots > size_t{1} << Step::slot_bits) {
    throw CommandError(
        "the job has more live allocations at once than replay takes: give fewer traces");
  }
  std::vector<Step> steps;
  steps.reserve(part.steps.size() + part.slots);
  std::vector<Step> last_of_slot(part.slots);
  for (Step step : part.steps) {
    const size_t slot = step.slot;
    step.slot += job.slots;
    step.milliseconds += start;
    steps.push_back(last_of_slot[slot] = step);
  }
  for (Step step : last_of_slot) {
    if (step.bytes == 0) continue;
    step.bytes = 0;
    step.milliseconds = start + end + 1;
    steps.push_back(step);
  }
  job.slots += part.slots;
  const auto time = [](const Step& step) -> uint64_t { return step.milliseconds; };
  const auto earlier = std::exchange(job.steps, {});
  std::ranges::merge(earlier, steps, std::back_inserter(job.steps), {}, time, time);
}

void add_process(Script& job, const Script& part, uint64_t start, uint64_t end) {
  job.first_slots.push_back(job.slots);
  append_steps(job, part, start, end);
  job.allocations += part.allocations;
  job.sum_of_peaks += part.peak_used;
  job.peak_in_vendor_pool += part.peak_in_vendor_pool;
  job.has_own_cache |= part.has_own_cache;
  job.peak_without_own_cache = std::max(job.peak_without_own_cache, part.peak_without_own_cache);
  job.has_stream_ordered |= part.has_stream_ordered;
  job.has_several_threads |= part.has_several_threads;
  job.recorded_cap = std::min(job.recorded_cap, part.recorded_cap);
  job.refusals += part.refusals;
  job.refusals_without_size += part.refusals_without_size;
  if (part.hopeless) job.hopeless = part.hopeless;
}

void add_up(Script& job) {
  std::vector<uint64_t> held(job.slots);
  uint64_t live = 0;
  uint64_t used = 0;
  for (const Step& step : job.steps) {
    const uint64_t before = std::exchange(held[step.slot], uint64_t{step.bytes});
    live += step.bytes - before;
    used += job.rounding.up(step.bytes) - job.rounding.up(before);
    job.peak_live = std::max(job.peak_live, live);
    job.peak_used = std::max(job.peak_used, used);
  }
}

}  // namespace

Recording merge_job(std::vector<Recording> processes) {
  const Nanoseconds start = std::ranges::min_element(processes, {}, &Recording::start)->start;
  Recording job{{}, 0, processes.size(), true, false, false, {}};
  std::map<std::tuple<bool, std::string, std::string, std::string>, Script> by_device;
  for (Recording& process : processes) {
    job.is_whole &= process.is_whole;
    job.uses_jax |= process.uses_jax;
    job.may_size_itself |= process.may_size_itself;
    const Nanoseconds offset = process.start - start;
    for (const Script& part : std::exchange(process.scripts, {})) {
      const DeviceIdentity& device = part.device;
      // The cap on pinned memory is for each process.
      const std::string place = device.is_host() ? fmt::format("{:010}", process.pid) : device.uuid;
      const auto [entry, is_new] =
          by_device.try_emplace({device.is_host(), process.host, device.api, place});
      Script& script = entry->second;
      if (is_new) {
        script.device = device;
        script.rounding = part.rounding;
        script.first_slots.clear();
      }
      add_process(script, part, offset / millisecond, process.duration / millisecond);
      if (!part.hardest) continue;
      Refused refused = *part.hardest;
      refused.time += offset;
      refused.used_with_it = plus_or_max(refused.used_with_it, refused.by_peers);
      if (!script.hardest || refused.used_with_it > script.hardest->used_with_it)
        script.hardest = refused;
    }
  }
  for (auto& [place, script] : by_device) {
    add_up(script);
    job.scripts.push_back(std::move(script));
  }
  return job;
}

}  // namespace vramshim::replay
