// Prints what the reader makes of a trace: a line of JSON for each event on a device, then one for
// the tables. With --count it prints only how many events there are.
#include <cstdio>
#include <string_view>

#include "cli/command.h"
#include "cli/trace/reader.h"

namespace {

using namespace vramshim;
using std::to_string;

// Each byte becomes one character, as in Latin-1.
std::string quoted(std::string_view text) {
  std::string json = "\"";
  for (const unsigned char byte : text) {
    json += "\\u00";
    json += "0123456789abcdef"[byte >> 4];
    json += "0123456789abcdef"[byte & 15];
  }
  return json + '"';
}

template <class Rows, class Show>
std::string list(const Rows& rows, Show show) {
  std::string json;
  for (const auto& row : rows) json += (json.empty() ? "" : ",") + show(row);
  return "[" + json + "]";
}

std::string object(std::initializer_list<std::pair<const char*, std::string>> members) {
  std::string json;
  for (const auto& [name, value] : members) {
    json.append(json.empty() ? "{\"" : ",\"").append(name).append("\":").append(value);
  }
  return json + "}";
}

std::string show_event(const trace::Event& event) {
  constexpr std::array types{"allocation", "free", "abandonment", "refusal", "spill", "ledger"};
  return object({{"type", quoted(types.at(static_cast<size_t>(event.type)))},
                 {"time", to_string(event.time)},
                 {"thread", to_string(event.thread)},
                 {"device", to_string(event.device)},
                 {"kind", quoted(kind_names.at(static_cast<size_t>(event.kind)))},
                 {"stream", to_string(event.stream)},
                 {"address", to_string(event.address)},
                 {"bytes", to_string(event.bytes)},
                 {"stack", to_string(event.stack)},
                 {"by_cap", to_string(event.refuser == Refuser::cap)},
                 {"role", to_string(static_cast<int>(event.role))},
                 {"not_ours", event.not_ours ? to_string(*event.not_ours) : "null"},
                 {"reserved", to_string(event.reserved)},
                 {"cap", event.cap == unlimited ? "null" : to_string(event.cap)}});
}

std::string show_device(const DeviceIdentity& device) {
  return object({{"api", quoted(device.api)},
                 {"index", to_string(device.index)},
                 {"uuid", quoted(device.uuid)},
                 {"name", quoted(device.name)},
                 {"total_bytes", to_string(device.total_bytes)}});
}

std::string show_module(const trace::Module& module) {
  return object({{"path", quoted(module.path)},
                 {"build_id", quoted(module.build_id)},
                 {"file_size", to_string(module.file_size)},
                 {"modified", to_string(module.modified)}});
}

std::string show_frame(const trace::Frame& frame) {
  if (!frame.is_python) {
    return object({{"module", to_string(frame.module)}, {"address", to_string(frame.address)}});
  }
  return object({{"file", quoted(frame.file)},
                 {"function", quoted(frame.function)},
                 {"line", to_string(frame.line)}});
}

std::string show_stack(const trace::Stack& stack) {
  return list(stack.frames, [](uint32_t frame) { return to_string(frame); });
}

std::string show_tables(const trace::Tables& tables) {
  const trace::Process& process = tables.process;
  return object({{"pid", to_string(process.pid)},
                 {"rank", process.rank ? to_string(*process.rank) : "null"},
                 {"host", quoted(process.host)},
                 {"command", list(process.command, quoted)},
                 {"start", to_string(process.start)},
                 {"run_start", to_string(process.run_start)},
                 {"devices", list(tables.devices, show_device)},
                 {"modules", list(tables.modules, show_module)},
                 {"frames", list(tables.frames, show_frame)},
                 {"stacks", list(tables.stacks, show_stack)},
                 {"is_finished", to_string(tables.is_finished)},
                 {"is_cut_off", to_string(tables.is_cut_off)},
                 {"was_stopped", to_string(tables.was_stopped)}});
}

}  // namespace

int main(int argc, char** argv) try {
  const bool only_count = argc == 3 && argv[1] == std::string_view("--count");
  size_t events = 0;
  const trace::Tables tables = trace::read(argv[argc - 1], [&](auto&, const trace::Event& event) {
    if (!event.has_device()) return;
    ++events;
    if (!only_count) std::puts(show_event(event).c_str());
  });
  if (only_count) {
    std::printf("events=%zu\nstacks=%zu\n", events, tables.stacks.size() - 1);
  } else {
    std::puts(show_tables(tables).c_str());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return dynamic_cast<const CommandError*>(&error) != nullptr ? 2 : 1;
}
