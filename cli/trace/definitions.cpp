#include "cli/trace/definitions.h"

#include <climits>

namespace vramshim::trace {
namespace {

constexpr size_t most_devices = 4096;

int read_int(Fields& fields) { return static_cast<int>(fields.number_below(INT_MAX + 1ULL)); }

// Of a number that was stored plus one.
int read_int_or_minus_one(Fields& fields) {
  return static_cast<int>(fields.number_below(INT_MAX + 2ULL) - 1);
}

// A vector may hold twice the room that it uses.
template <class Row>
size_t append(std::vector<Row>& table, Row row) {
  table.push_back(std::move(row));
  return 2 * sizeof(Row);
}

size_t add_stack(Tables& tables, Fields& fields) {
  std::vector<uint32_t> frames(fields.count());
  for (uint32_t& frame : frames) {
    frame = fields.number_below(tables.frames.size(), "a stack names an unknown frame");
  }
  const size_t bytes = frames.size() * sizeof(uint32_t);
  return bytes + append(tables.stacks, std::move(frames));
}

}  // namespace

Process decode_process(Fields fields) {
  Process process;
  process.pid = read_int(fields);
  if (const int rank = read_int_or_minus_one(fields); rank >= 0) process.rank = rank;
  process.start = static_cast<Nanoseconds>(fields.number_below(time_limit));
  process.run_start = static_cast<Nanoseconds>(fields.number());
  process.host = fields.text();
  process.command.resize(fields.count());
  for (std::string& argument : process.command) argument = fields.text();
  return process;
}

// The parts of a braced list are evaluated in order.
size_t add_definition(Tables& tables, RecordType type, Fields fields) {
  const size_t texts = fields.left();
  Frame frame;
  switch (type) {
    case RecordType::process:
      Fields::fail("it describes a second process");
    case RecordType::device:
      if (tables.devices.size() == most_devices) Fields::fail("it describes too many devices");
      return texts + append(tables.devices, {fields.text(), read_int_or_minus_one(fields),
                                             fields.text(), fields.text(), fields.number()});
    case RecordType::module:
      return texts + append(tables.modules, {fields.text(), fields.text(), fields.number(),
                                             static_cast<Nanoseconds>(fields.number())});
    case RecordType::native_frame:
      frame.module = fields.number_below(tables.modules.size(), "a frame names an unknown module");
      frame.address = fields.number();
      return append(tables.frames, std::move(frame));
    case RecordType::python_frame:
      frame.is_python = true;
      frame.file = fields.text();
      frame.function = fields.text();
      frame.line = read_int(fields);
      return texts + append(tables.frames, std::move(frame));
    case RecordType::stack:
      return add_stack(tables, fields);
    default:
      return 0;
  }
}

}  // namespace vramshim::trace
