#include "cli/report/tally.h"

namespace vramshim::report {

Profile::Sample sample_of(const trace::Level& level) {
  return {level.time,     level.live(), level.cached(), level.cap,
          level.pieces(), level.idle(), level.overhead, level.spilled};
}

Timeline& Tally::timeline_of(size_t device) {
  if (device >= timelines_.size()) timelines_.resize(device + 1, Timeline(settings_.most_samples));
  return timelines_[device];
}

void Tally::begin_range() {
  if (std::exchange(is_in_range_, true)) return;
  history.forget_past(settings_.from);
  for (size_t device = 0; device < history.devices(); ++device) {
    timeline_of(device).add(sample_of(history.device(device).level()));
  }
}

// Here a range begins and ends between spans.
bool Tally::add_summary(const trace::Summary& summary) {
  const auto for_each_span = [&](auto is_wanted) {
    for (size_t device = 0; device < summary.devices.size(); ++device) {
      const auto& [spans, failures, spills] = summary.devices[device];
      trace::DeviceHistory& known = history.device(device);
      for (const trace::Span& span : spans) {
        if (!is_wanted(span)) continue;
        for (const trace::Failure& failure : failures) {
          const uint64_t number = failure.when.refusals;
          if (number > known.level().refusals && number <= span.end.refusals) known.add(failure);
        }
        if (!known.add(span)) return false;
        if (!is_in_range_) continue;
        timeline_of(device).add(sample_of(span.high));
        timeline_of(device).add(sample_of(span.end));
      }
    }
    return true;
  };
  const auto is_early = [&](const trace::Span& span) { return span.high.time < settings_.from; };
  if (!for_each_span(is_early)) return false;
  if (duration_ < settings_.from) return true;
  begin_range();
  if (settings_.from == 0 && duration_ <= settings_.to) {
    history.add_phases(summary.phases);
    for (size_t device = 0; device < summary.devices.size(); ++device) {
      history.device(device).add(summary.devices[device].spills);
    }
  }
  return for_each_span(
      [&](const trace::Span& span) { return !is_early(span) && span.high.time <= settings_.to; });
}

void Tally::add_slice(const trace::Tables& tables, const trace::Event& event) {
  if (event.type == trace::Event::Type::phase_begin) {
    if (open_slices_.size() == trace::most_open_phases) return;
    open_slices_[event.phase] = {tables.phase_names[event.name], event.thread,
                                 std::max(event.time, settings_.from)};
  } else if (auto ended = open_slices_.extract(event.phase); ended && is_in_range_) {
    ended.mapped().end = event.time;
    has_more_slices = slices.size() == settings_.most_slices;
    if (!has_more_slices) slices.push_back(std::move(ended.mapped()));
  }
}

bool Tally::count(const trace::Tables& tables, const trace::Event& event) {
  using Type = trace::Event::Type;
  duration_ = event.time;
  if (event.type == Type::exit) exit_status = event.status;
  if (event.type == Type::summary) {
    summed_until = event.time;
    return add_summary(tables.summary);
  }
  if (event.time >= settings_.from) begin_range();
  if (event.time > settings_.to) return true;
  if (!event.has_device()) {
    if (event.type != Type::exit && settings_.most_slices > 0) add_slice(tables, event);
    return history.add(event);
  }
  trace::DeviceHistory& device = history.device(event.device);
  if (!device.add(event)) return false;
  if (is_in_range_) timeline_of(event.device).add(sample_of(device.level()));
  return true;
}

void Tally::finish() {
  begin_range();
  for (auto& [number, slice] : std::exchange(open_slices_, {})) {
    slice.end = std::max(end(), slice.begin);
    slices.push_back(std::move(slice));
  }
}

}  // namespace vramshim::report
