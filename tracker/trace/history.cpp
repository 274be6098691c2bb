#include "tracker/trace/history.h"

#include <algorithm>

#include "tracker/trace/format.h"

namespace vramshim::trace {

Held& DeviceHistory::held_by(uint32_t stack) {
  if (stack >= held_.size()) held_.resize(stack + 1);
  return held_[stack];
}

void DeviceHistory::allocate(const Event& event) {
  Held& held = held_by(event.stack);
  open_.change_of(event.stack, held.bytes).allocated += {event.bytes, 1};
  held += {event.bytes, 1};
  level_.of(event.role) += event.bytes;
  if (event.role == Role::segment) return;
  ++level_.allocations;
  recent_peak_ = std::max(recent_peak_, level_.live());
  if (event.role == Role::piece && std::exchange(was_segment_refused_, false)) ++level_.retries;
  if (summary_.failures.empty() || summary_.failures.back().thread != event.thread) return;
  Failure& last = summary_.failures.back();
  ++last.later_grants;
  last.largest_later_grant = std::max(last.largest_later_grant, event.bytes);
}

bool DeviceHistory::free(const Event& event) {
  Held& held = held_by(event.stack);
  if (held.count == 0 || held.bytes < event.bytes) return false;
  held -= {event.bytes, 1};
  Change& change = open_.change_of(event.stack, held.bytes);
  change.freed += {event.bytes, 1};
  if (event.type == Event::Type::abandonment) change.abandoned += {event.bytes, 1};
  change.lowest = std::min(change.lowest, held.bytes);
  level_.of(event.role) -= event.bytes;
  return true;
}

void DeviceHistory::refuse(const Event& event) {
  level_.cap = event.cap;
  was_segment_refused_ = event.role == Role::segment;
  if (was_segment_refused_) return;
  ++level_.refusals;
  add(Failure{level_, event.bytes, event.kind, event.stack, event.refuser, event.not_ours,
              event.by_peers, event.thread});
  open_.reach(level_);
  close_span();
}

void DeviceHistory::add(const Failure& failure) {
  constexpr size_t most_failures = 200;
  std::vector<Failure>& failures = summary_.failures;
  const auto is_skipped =
      [&, first = failures.empty() ? 0 : failures.front().when.refusals](const Failure& old) {
        return (old.when.refusals - first) % failure_stride_ != 0;
      };
  if (!failures.empty() && is_skipped(failures.back())) failures.pop_back();
  while (failures.size() >= most_failures && failure_stride_ < time_limit) {
    failure_stride_ *= 2;
    std::erase_if(failures, is_skipped);
  }
  failures.push_back(failure);
}

bool DeviceHistory::add(const Event& event) {
  if (!share_a_span(level_.time, event.time)) close_span();
  level_.time = event.time;
  if (event.type == Event::Type::refusal) return refuse(event), true;
  if (event.type == Event::Type::allocation) {
    allocate(event);
  } else if (event.type == Event::Type::ledger) {
    level_.reserved = event.reserved;
    level_.overhead = event.overhead;
    level_.cap = event.cap;
  } else if (event.type == Event::Type::spill) {
    level_.spilled = event.spilled;
    summary_.spills.peak = std::max(summary_.spills.peak, event.spilled);
    if (event.bytes > 0) summary_.spills.by_stack[event.stack] += {event.bytes, 1};
  } else if (!free(event)) {
    return false;
  }
  open_.reach(level_);
  return true;
}

bool DeviceHistory::add(const Span& span) {
  for (const auto* changes : {&span.rise, &span.fall}) {
    for (const Change& change : *changes) {
      Held& held = held_by(change.stack) += change.allocated;
      if (held.bytes < change.freed.bytes || held.count < change.freed.count) return false;
      held -= change.freed;
    }
  }
  close_span();
  open_.add(span);
  level_ = span.end;
  summary_.spills.peak = std::max({summary_.spills.peak, span.high.spilled, level_.spilled});
  recent_peak_ = level_.live();
  close_span();
  return true;
}

void DeviceHistory::close_span() {
  if (open_.is_empty()) return;
  changes_ += summary_.spans.emplace_back(open_.finish(level_)).changes();
  if (summary_.spans.size() > grain_.most_spans || changes_ > coarsen_at_) coarsen();
}

void DeviceHistory::coarsen() {
  const auto has_room = [&] {
    const size_t spans = summary_.spans.size();
    return spans <= grain_.least_spans ||
           (spans <= grain_.most_spans / 4 * 3 && changes_ <= grain_.most_changes / 4 * 3);
  };
  for (merge_spans(); !has_room() && width_bits_ < 62; merge_spans()) ++width_bits_;
  coarsen_at_ = std::max(grain_.most_changes, changes_ / 3 * 4);
}

void DeviceHistory::merge_spans() {
  std::vector<Span> spans = std::exchange(summary_.spans, {});
  const std::vector<Failure>& failures = summary_.failures;
  changes_ = 0;
  uint64_t refusals_before = 0;
  for (size_t index = 0; index < spans.size(); ++index) {
    Span& span = spans[index];
    const auto ends_at = [&](const Failure& failure) {
      return failure.lies_in(span, refusals_before);
    };
    const bool is_last =
        index + 1 == spans.size() || !share_a_span(span.end.time, spans[index + 1].end.time) ||
        (!failures.empty() && (ends_at(failures.front()) || ends_at(failures.back())));
    refusals_before = span.end.refusals;
    if (!is_last || !open_.is_empty()) {
      open_.add(span);
      span = is_last ? open_.finish(span.end) : Span();
    }
    if (is_last) changes_ += summary_.spans.emplace_back(std::move(span)).changes();
  }
}

void DeviceHistory::forget_past(Nanoseconds time) {
  open_.finish(level_);
  summary_ = {};
  summary_.spills.peak = level_.spilled;
  baseline_ = held_;
  start_ = level_.time = time;
  first_level_ = level_;
  width_bits_ = 0;
  changes_ = 0;
  failure_stride_ = 1;
  recent_peak_ = level_.live();
  open_.reach(level_);
}

const DeviceSummary& DeviceHistory::summary() {
  close_span();
  return summary_;
}

DeviceHistory& History::device(size_t number) {
  while (devices_.size() <= number) {
    devices_.emplace_back(grain_);
    if (start_ > 0) devices_.back().forget_past(start_);
  }
  return devices_[number];
}

void History::update_phase_peaks() {
  for (size_t number = 0; number < devices_.size(); ++number) {
    const uint64_t peak = devices_[number].take_recent_peak();
    for (const auto& [id, phase] : open_phases_) {
      std::vector<uint64_t>& peaks = phases_[phase.name].peaks;
      peaks.resize(std::max(peaks.size(), number + 1));
      peaks[number] = std::max(peaks[number], peak);
    }
  }
}

bool History::add(const Event& event) {
  if (event.has_device()) return device(event.device).add(event);
  if (event.type != Event::Type::phase_begin && event.type != Event::Type::phase_end) return true;
  update_phase_peaks();
  if (event.type == Event::Type::phase_begin) {
    if (open_phases_.size() < most_open_phases)
      open_phases_[event.phase] = {event.name, event.time};
  } else if (const auto ended = open_phases_.extract(event.phase)) {
    PhaseTotal& total = phases_[ended.mapped().name];
    ++total.count;
    total.time += event.time - ended.mapped().counted_until;
  }
  return true;
}

const std::map<uint32_t, PhaseTotal>& History::phases(Nanoseconds until) {
  update_phase_peaks();
  for (auto& [id, phase] : open_phases_) {
    phases_[phase.name].time += minus_or_zero(until, std::exchange(phase.counted_until, until));
  }
  return phases_;
}

void History::forget_past(Nanoseconds time) {
  start_ = time;
  for (DeviceHistory& device : devices_) device.forget_past(time);
  phases_.clear();
  for (auto& [id, phase] : open_phases_) phase.counted_until = time;
}

}  // namespace vramshim::trace
