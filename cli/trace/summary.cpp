#include "cli/trace/summary.h"

namespace vramshim::trace {

DeviceSummary& SummaryDecoder::device(Fields& fields) {
  tables_.summary.devices.resize(tables_.devices.size());
  return tables_.summary
      .devices[fields.number_below(tables_.devices.size(), "a summary names an unknown device")];
}

uint32_t SummaryDecoder::stack(Fields& fields) const {
  return fields.number_below(tables_.stacks.size(), "a summary names an unknown stack");
}

Level SummaryDecoder::level(Fields& fields) {
  Level level;
  level.time = static_cast<Nanoseconds>(fields.number_below(time_limit, "a time is out of range"));
  for (uint64_t& bytes : level.by_role) bytes = fields.number();
  level.reserved = fields.number();
  level.cap = fields.number() - 1;
  level.spilled = fields.number();
  level.allocations = fields.number();
  level.refusals = fields.number();
  level.retries = fields.number();
  latest_ = std::max(latest_, level.time);
  return level;
}

// The parts of a braced list are evaluated in order.
void SummaryDecoder::add_changes(std::vector<Change>& changes, Fields& fields) const {
  while (fields.left() > 0) {
    Change& change =
        changes.emplace_back(Change{.stack = stack(fields), .lowest = fields.number()});
    for (Held* held : {&change.allocated, &change.freed, &change.abandoned}) {
      *held = {fields.number(), fields.number()};
    }
  }
}

void SummaryDecoder::add_span(Fields& fields) {
  std::vector<Span>& spans = device(fields).spans;
  next_.high = level(fields);
  next_.end = level(fields);
  next_.most_pieces = fields.number();
  next_.high.overhead = fields.number_or_zero();
  next_.end.overhead = fields.number_or_zero();
  if (next_.high.time > next_.end.time ||
      (!spans.empty() && spans.back().end.time > next_.high.time)) {
    Fields::fail("a summary is out of order");
  }
  spans.push_back(std::exchange(next_, {}));
}

void SummaryDecoder::add_failure(Fields& fields) {
  std::vector<Failure>& failures = device(fields).failures;
  Failure failure{level(fields), fields.number(),
                  static_cast<Kind>(fields.number_below(kind_names.size())), stack(fields),
                  static_cast<Refuser>(fields.number_below(3))};
  if (const uint64_t not_ours = fields.number()) failure.not_ours = not_ours - 1;
  failure.by_peers = fields.number();
  failure.thread = fields.number();
  failure.later_grants = fields.number();
  failure.largest_later_grant = fields.number();
  failure.when.overhead = fields.number_or_zero();
  if (failure.when.refusals <= (failures.empty() ? 0 : failures.back().when.refusals)) {
    Fields::fail("a summary is out of order");
  }
  failures.push_back(failure);
}

void SummaryDecoder::add_phase(Fields& fields) {
  PhaseTotal& total = tables_.summary.phases[fields.number_below(
      tables_.phase_names.size(), "a summary names an unknown phase")];
  total.count = fields.number();
  total.time = fields.number();
  total.peaks.resize(fields.count());
  for (uint64_t& peak : total.peaks) peak = fields.number();
}

void SummaryDecoder::add_spills(Fields& fields) {
  Spills& spills = device(fields).spills;
  spills.peak = fields.number();
  Held& held = spills.by_stack[stack(fields)];
  held = {fields.number(), fields.number()};
}

size_t SummaryDecoder::add(RecordType type, Fields fields) {
  const size_t bytes = fields.left();
  if (type == RecordType::rise) add_changes(next_.rise, fields);
  if (type == RecordType::fall) add_changes(next_.fall, fields);
  if (type == RecordType::span) add_span(fields);
  if (type == RecordType::failure) add_failure(fields);
  if (type == RecordType::phase_total) add_phase(fields);
  if (type == RecordType::spill_total) add_spills(fields);
  return 8 * bytes;
}

}  // namespace vramshim::trace
