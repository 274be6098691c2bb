#include "cli/trace/reader.h"

#include "cli/trace/definitions.h"
#include "cli/trace/record_reader.h"
#include "cli/trace/summary.h"

namespace vramshim::trace {
namespace {

constexpr size_t most_table_bytes = 512 * MiB;

using Visit = std::function<void(const Tables&, const Event&)>;

// Each event is stored relative to the one before.
class EventDecoder {
 public:
  explicit EventDecoder(const Tables& tables) : tables_(tables) {}

  Event change(Event::Type type, Fields fields) {
    Event event = begin(type, fields);
    event.address = address_ = after_step(address_, fields.number());
    event.bytes = fields.number();
    set_stack(event, fields);
    return event;
  }

  Event refusal(Fields fields) {
    Event event = begin(Event::Type::refusal, fields);
    event.bytes = fields.number();
    set_stack(event, fields);
    event.refuser = static_cast<Refuser>(fields.number_below(tables_.format >= 2 ? 3 : 2));
    event.cap = cap(fields);
    if (const uint64_t not_ours = fields.number()) event.not_ours = not_ours - 1;
    if (tables_.format >= 2) event.by_peers = fields.number();
    return event;
  }

  Event spill(Fields fields) {
    Event event = begin(Event::Type::spill, fields);
    event.bytes = fields.number();
    set_stack(event, fields);
    event.spilled = fields.number();
    return event;
  }

  Event ledger(Fields fields) {
    Event event = begin(Event::Type::ledger, fields);
    event.stream = default_stream;
    event.reserved = fields.number();
    event.cap = cap(fields);
    event.overhead = fields.number_or_zero();
    return event;
  }

  Event without_device(Event::Type type, Fields fields) {
    Event event{.type = type, .time = next_time(fields)};
    if (type == Event::Type::exit) event.status = static_cast<int>(fields.number_below(256));
    if (type == Event::Type::phase_begin || type == Event::Type::phase_end)
      event.phase = fields.number();
    if (type == Event::Type::phase_begin) {
      event.name = fields.number_below(tables_.phase_names.size(), "a phase has an unknown name");
      event.thread = fields.number();
    }
    return event;
  }

  bool has_begun() const { return has_begun_; }

 private:
  [[gnu::always_inline]] Nanoseconds next_time(Fields& fields) {
    has_begun_ = true;
    return static_cast<Nanoseconds>(
        time_ += fields.number_below(time_limit - time_, "a time is out of range"));
  }

  [[gnu::always_inline]] Event begin(Event::Type type, Fields& fields) {
    const uint8_t flags = fields.byte();
    if ((flags & ~(new_thread | new_device | new_stream)) >= kind_names.size()) {
      Fields::fail("an event is of an unknown kind");
    }
    next_time(fields);
    if (flags & new_thread) thread_ = after_step(thread_, fields.number());
    if (flags & new_device) device_ = fields.number();
    if (flags & new_stream) stream_ = after_step(stream_, fields.number());
    if (device_ >= tables_.devices.size()) Fields::fail("an event names an unknown device");

    Event event;
    event.type = type;
    event.time = static_cast<Nanoseconds>(time_);
    event.thread = thread_;
    event.device = device_;
    event.kind = static_cast<Kind>(flags & kind_mask);
    event.stream = stream_;
    return event;
  }

  void set_stack(Event& event, Fields& fields) const {
    event.stack = fields.number_below(tables_.stacks.size(), "an event names an unknown stack");
    event.role = tables_.stacks[event.stack].role;
  }
  static uint64_t cap(Fields& fields) { return fields.number() - 1; }  // 0 becomes `unlimited`

  const Tables& tables_;
  uint64_t time_ = 0;
  uint64_t thread_ = 0;
  uint64_t device_ = 0;
  StreamId stream_ = default_stream;
  Address address_ = 0;
  bool has_begun_ = false;
};

Process first_record(InputFile& file, RecordReader& records) {
  const Record first = records.next();
  if (first.type == RecordType::unwritten) file.fail("is cut off before its first record");
  if (first.type != RecordType::process) Fields::fail("it does not begin with its process");
  return decode_process(Fields(first.body));
}

Tables read_records(InputFile& file, RecordReader& records, const Visit& visit) {
  Tables tables;
  tables.format = records.format();
  tables.process = first_record(file, records);

  EventDecoder events(tables);
  SummaryDecoder summary(tables);
  size_t table_bytes = 0;
  for (;;) {
    const Record record = records.next();
    const Fields fields(record.body);
    if (tables.is_finished || tables.was_stopped) [[unlikely]] {
      if (record.type != RecordType::unwritten ? record.type != RecordType::frame_source
                                               : records.is_cut_off()) {
        Fields::fail("something follows its end");
      }
    }
    if (tables.format < 2 && record.type > RecordType::free_memory_query) continue;
    switch (record.type) {
      case RecordType::allocation:
        visit(tables, events.change(Event::Type::allocation, fields));
        break;
      case RecordType::free:
        visit(tables, events.change(Event::Type::free, fields));
        break;
      case RecordType::abandonment:
        visit(tables, events.change(Event::Type::abandonment, fields));
        break;
      case RecordType::refusal:
        visit(tables, events.refusal(fields));
        break;
      case RecordType::spill:
        visit(tables, events.spill(fields));
        break;
      case RecordType::ledger:
        visit(tables, events.ledger(fields));
        break;
      case RecordType::free_memory_query:
        tables.asked_for_free_memory = true;
        break;
      case RecordType::phase_begin:
        visit(tables, events.without_device(Event::Type::phase_begin, fields));
        break;
      case RecordType::phase_end:
        visit(tables, events.without_device(Event::Type::phase_end, fields));
        break;
      case RecordType::exit:
        visit(tables, events.without_device(Event::Type::exit, fields));
        break;
      case RecordType::summary: {
        const bool is_first = !events.has_begun();
        const Event event = events.without_device(Event::Type::summary, fields);
        if (!is_first || event.time < summary.latest()) Fields::fail("a summary is out of order");
        visit(tables, event);
        tables.summary = {};
        break;
      }
      case RecordType::finished:
      case RecordType::stopped:
        (record.type == RecordType::finished ? tables.is_finished : tables.was_stopped) = true;
        break;
      case RecordType::unwritten:
        tables.is_cut_off = records.is_cut_off();
        tables.size = records.record_start();
        tables.check_at_end = records.check();
        return tables;
      default:
        table_bytes += record.type >= RecordType::rise && record.type <= RecordType::spill_total
                           ? summary.add(record.type, fields)
                           : add_definition(tables, record.type, fields);
        if (table_bytes > most_table_bytes) {
          file.fail("has more call stacks than fit in " + format_size(most_table_bytes) +
                    ": record it again with a lower VRAMSHIM_STACKS");
        }
    }
  }
}

template <class Use>
auto with_records(const std::string& path, const Use& use) {
  InputFile file(path);
  RecordReader records(file);
  try {
    return use(file, records);
  } catch (const Damage& damage) {
    file.fail("is corrupt at byte " + std::to_string(records.record_start()) + ": " +
              damage.what());
  }
}

}  // namespace

bool Tables::has_file(std::initializer_list<std::string_view> parts) const {
  const auto is_one = [&](std::string_view path) {
    return std::ranges::any_of(parts, [&](auto part) { return path.find(part) != path.npos; });
  };
  return std::ranges::any_of(modules, is_one, &Module::path) ||
         std::ranges::any_of(frames, is_one, &Frame::file);
}

Tables read(const std::string& path, const Visit& visit) {
  return with_records(path, [&](InputFile& file, RecordReader& records) {
    return read_records(file, records, visit);
  });
}

Process read_process(const std::string& path) { return with_records(path, first_record); }

}  // namespace vramshim::trace
