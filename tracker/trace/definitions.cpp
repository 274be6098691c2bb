#include "tracker/trace/definitions.h"

#include <unistd.h>

#include <algorithm>

#include "base/run.h"

namespace vramshim::trace {

void define_process(RecordWriter& records, Nanoseconds start, Nanoseconds run_start) {
  constexpr size_t most_arguments = longest_body / Body::longest_text - 2;
  std::vector<std::string> command = command_line();
  command.resize(std::min(command.size(), most_arguments));

  Body body;
  body.number(getpid()).number(launcher_rank().value_or(-1) + uint64_t{1});
  body.number(start).number(run_start).text(host_name()).number(command.size());
  for (const std::string& argument : command) body.text(argument);
  records.add(RecordType::process, body);
}

void define_device(RecordWriter& records, const DeviceIdentity& device) {
  Body body;
  body.text(device.api).number(device.index + 1).text(device.uuid).text(device.name);
  records.add(RecordType::device, body.number(device.total_bytes));
}

void StackDefinitions::define_next(RecordWriter& records) {
  const auto& [frames, role, owner] = stack_numbered(++defined_);
  Body body;
  body.number(frames.size());
  for (const vramshim::Frame& frame : frames) body.number(frame_number(frame, records));
  if (role != Role::plain) body.number(static_cast<uint64_t>(role)).text(owner);
  records.add(RecordType::stack, body);
}

uint32_t StackDefinitions::frame_number(const vramshim::Frame& frame, RecordWriter& records) {
  const PythonLine* python = frame.python;
  const FrameKey key = python ? FrameKey(python, 0) : FrameKey(frame.module, frame.address);
  const auto [entry, is_new] = frames_.try_emplace(key, frames_.size());
  if (is_new && python != nullptr) {
    records.add(RecordType::python_frame,
                Body().text(python->file).text(python->function).number(std::max(python->line, 0)));
  } else if (is_new) {
    records.add(RecordType::native_frame,
                Body().number(module_number(frame.module, records)).number(frame.address));
  }
  return entry->second;
}

uint32_t StackDefinitions::module_number(const vramshim::Module* module, RecordWriter& records) {
  const size_t number = std::ranges::find(modules_, module) - modules_.begin();
  if (number == modules_.size()) {
    modules_.push_back(module);
    Body body;
    body.text(module->path).text(module->build_id).number(module->file_size);
    records.add(RecordType::module,
                body.number(module->modified).number(static_cast<uint64_t>(module->role)));
  }
  return number;
}

}  // namespace vramshim::trace
