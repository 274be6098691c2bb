// Reads a trace as a stream of events, in little memory.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tracker/account.h"
#include "tracker/stacks/plumbing.h"
#include "tracker/trace/format.h"
#include "tracker/trace/history.h"

namespace vramshim::trace {

struct Process {
  int pid = 0;
  std::optional<int> rank;
  std::string host;
  std::vector<std::string> command;
  Nanoseconds start = 0;      // of tracing, by the wall clock
  Nanoseconds run_start = 0;  // the same for the processes that one command started
};

struct Module {
  std::string path;
  std::string build_id;  // raw bytes
  uint64_t file_size = 0;
  Nanoseconds modified = 0;
  ModuleRole role = ModuleRole::library;
};

struct SourceCall {
  std::string function;  // mangled, if it has such a name
  std::string file;
  int line = 0;
};

// Python's if `is_python`. Else `address` lies within the call, and is the module's own ELF
// address.
struct Frame {
  bool is_python = false;
  uint32_t module = 0;  // 0 if unknown
  uint64_t address = 0;
  std::string file;
  std::string function;
  int line = 0;
  std::vector<SourceCall> source;  // of a native one, if it was kept. All but the last are inlined
};

struct Stack {
  std::vector<uint32_t> frames;  // innermost first
  Role role = Role::plain;
  std::string owner;  // the sub-allocator's name
};

// All that events refer to. Every index in an event or a table is in range.
struct Tables {
  Process process;
  std::vector<DeviceIdentity> devices;
  std::vector<Module> modules{1};  // the first is no module
  std::vector<Frame> frames;
  std::vector<Stack> stacks{1};  // the first is no stack
  std::vector<std::string> phase_names;
  std::map<std::string, int> cells;  // a notebook's, by file
  Summary summary;                   // what a summary event stands for

  bool asked_for_free_memory = false;  // before the event that is being visited, or at all

  bool is_finished = false;  // the process lived to end its trace
  bool is_cut_off = false;   // the file ends inside a record
  bool was_stopped = false;  // the process went on, but could write no more, as on a full disk

  // For adding records to it.
  uint8_t format = 0;
  uint64_t size = 0;  // of its whole records
  RunningCheck check_at_end;

  // Whether the path of a binary or a Python file in some stack has one of these parts.
  bool has_file(std::initializer_list<std::string_view> parts) const;
};

// Throws a CommandError that names the file and the fault. The tables grow as it reads, and it
// shows progress on a terminal.
Tables read(const std::string& path, const std::function<void(const Tables&, const Event&)>& visit);

// Reads only the first record, and throws as `read` does.
Process read_process(const std::string& path);

}  // namespace vramshim::trace
