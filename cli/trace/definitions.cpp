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
  Stack stack{std::move(frames), Role::plain, {}};
  if (tables.format >= 2 && fields.left() > 0) {
    stack.role = static_cast<Role>(fields.number_below(4));
    stack.owner = fields.text();
  }
  const size_t bytes = stack.frames.size() * sizeof(uint32_t) + stack.owner.size();
  return bytes + append(tables.stacks, std::move(stack));
}

Module decode_module(uint8_t format, Fields& fields) {
  Module module{fields.text(), fields.text(), fields.number(),
                static_cast<Nanoseconds>(fields.number())};
  // Format 1 has only its name to go by.
  module.role =
      format >= 2
          ? static_cast<ModuleRole>(fields.number_below(4))
          : module_role(module.path, file_name_of(module.path).find(".so") == std::string::npos,
                        [](const char*) { return true; });
  return module;
}

size_t add_source(Tables& tables, Fields& fields) {
  auto& calls =
      tables.frames[fields.number_below(tables.frames.size(), "a source names an unknown frame")]
          .source;
  calls.resize(fields.count());
  for (SourceCall& call : calls) call = {fields.text(), fields.text(), read_int(fields)};
  return calls.size() * sizeof(SourceCall);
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
      return texts + append(tables.modules, decode_module(tables.format, fields));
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
    case RecordType::phase_name:
      return texts + append(tables.phase_names, fields.text());
    case RecordType::cell:
      frame.file = fields.text();
      tables.cells[frame.file] = read_int(fields);
      return texts + sizeof frame;
    case RecordType::frame_source:
      return texts + add_source(tables, fields);
    default:
      return 0;
  }
}

}  // namespace vramshim::trace
