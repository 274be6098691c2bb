#include "tracker/trace/encoder.h"

#include <utility>

namespace vramshim::trace {
namespace {

// So that none, or `unlimited`, takes one byte.
uint64_t plus_one(std::optional<uint64_t> value) { return value ? *value + 1 : 0; }

Body& add_level(Body& body, const Level& level) {
  body.number(level.time);
  for (const uint64_t bytes : level.by_role) body.number(bytes);
  body.number(level.reserved).number(plus_one(level.cap)).number(level.spilled);
  return body.number(level.allocations).number(level.refusals).number(level.retries);
}

}  // namespace

template <class... Fields>
[[gnu::always_inline]] inline void Encoder::add_on_device(RecordType type, const Event& event,
                                                          Fields... fields) {
  constexpr size_t most_numbers = 4 + sizeof...(fields);
  std::array<char, 1 + most_numbers * longest_number> body;
  auto flags = static_cast<uint8_t>(event.kind);

  char* at = put_number(&body[1], event.time - std::exchange(time_, event.time));
  if (event.thread != thread_) {
    flags |= new_thread;
    at = put_number(at, step_between(std::exchange(thread_, event.thread), event.thread));
  }
  if (event.device != device_) {
    flags |= new_device;
    at = put_number(at, device_ = event.device);
  }
  if (event.stream != stream_ && type != RecordType::ledger) {
    flags |= new_stream;
    at = put_number(at, step_between(std::exchange(stream_, event.stream), event.stream));
  }
  ((at = put_unpredictable_number(at, fields)), ...);
  body[0] = static_cast<char>(flags);
  records.add(type, {body.data(), at});
}

Body Encoder::timed(const Event& event) {
  return Body().number(event.time - std::exchange(time_, event.time));
}

void Encoder::add(const Event& event) {
  using enum Event::Type;
  stacks_.define_up_to(event.stack, records);
  switch (event.type) {
    case allocation:
    case free:
    case abandonment:
      return add_on_device(event.type == allocation ? RecordType::allocation
                           : event.type == free     ? RecordType::free
                                                    : RecordType::abandonment,
                           event,
                           step_between(std::exchange(address_, event.address), event.address),
                           event.bytes, event.stack);
    case refusal:
      return add_on_device(RecordType::refusal, event, event.bytes, event.stack,
                           static_cast<uint64_t>(event.refuser), plus_one(event.cap),
                           plus_one(event.not_ours), event.by_peers);
    case spill:
      return add_on_device(RecordType::spill, event, event.bytes, event.stack, event.spilled);
    case ledger:
      return add_on_device(RecordType::ledger, event, event.reserved, plus_one(event.cap),
                           event.overhead);
    case phase_begin:
      return records.add(RecordType::phase_begin,
                         timed(event).number(event.phase).number(event.name).number(event.thread));
    case phase_end:
      return records.add(RecordType::phase_end, timed(event).number(event.phase));
    case exit:
      return records.add(RecordType::exit, timed(event).number(static_cast<uint8_t>(event.status)));
    case summary:
      return records.add(RecordType::summary, timed(event));
  }
}

void Encoder::add_changes(RecordType type, const std::vector<Change>& changes) {
  constexpr size_t most_in_record = 4096;
  for (std::span rest(changes); !rest.empty();) {
    const auto some = rest.first(std::min(rest.size(), most_in_record));
    rest = rest.subspan(some.size());
    Body body;
    for (const Change& change : some) {
      stacks_.define_up_to(change.stack, records);
      body.number(change.stack).number(change.lowest);
      for (const Held& held : {change.allocated, change.freed, change.abandoned}) {
        body.number(held.bytes).number(held.count);
      }
    }
    records.add(type, body);
  }
}

void Encoder::add_summary(History& history, Nanoseconds until) {
  for (size_t device = 0; device < history.devices(); ++device) {
    const DeviceSummary& summary = history.device(device).summary();
    for (const Span& span : summary.spans) {
      add_changes(RecordType::rise, span.rise);
      add_changes(RecordType::fall, span.fall);
      Body body;
      add_level(add_level(body.number(device), span.high), span.end).number(span.most_pieces);
      records.add(RecordType::span, body.number(span.high.overhead).number(span.end.overhead));
    }
    for (const Failure& failure : summary.failures) {
      stacks_.define_up_to(failure.stack, records);
      Body body;
      add_level(body.number(device), failure.when).number(failure.asked);
      body.number(static_cast<uint64_t>(failure.kind)).number(failure.stack);
      body.number(static_cast<uint64_t>(failure.refuser)).number(plus_one(failure.not_ours));
      body.number(failure.by_peers).number(failure.thread);
      body.number(failure.later_grants).number(failure.largest_later_grant);
      records.add(RecordType::failure, body.number(failure.when.overhead));
    }
    for (const auto& [stack, held] : summary.spills.by_stack) {
      stacks_.define_up_to(stack, records);
      Body body;
      body.number(device).number(summary.spills.peak).number(stack);
      records.add(RecordType::spill_total, body.number(held.bytes).number(held.count));
    }
  }
  for (const auto& [name, total] : history.phases(until)) {
    Body body;
    body.number(name).number(total.count).number(total.time).number(total.peaks.size());
    for (const uint64_t peak : total.peaks) body.number(peak);
    records.add(RecordType::phase_total, body);
  }
}

}  // namespace vramshim::trace
