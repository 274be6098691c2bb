// Any file is either refused with a CommandError, or read with the promises of reader.h kept.
#include "cli/trace/reader.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/command.h"
#include "tests/fuzz/fuzz.h"
#include "tracker/trace/format.h"

namespace {

using namespace vramshim;

// Or nearly every change would stop at a checksum.
std::string with_checks_mended(std::string bytes) {
  trace::RunningCheck check;
  for (size_t at = trace::magic.size() + 1; at < bytes.size();) {
    size_t length = 0;
    size_t end = at + 1;
    for (unsigned shift = 0; shift < 21 && end < bytes.size(); shift += 7) {
      length |= (bytes[end] & 0x7fU) << shift;
      if ((bytes[end++] & 0x80) == 0) break;
    }
    end += length;
    if (bytes[at] == 0 || end + trace::check_bytes > bytes.size()) break;
    check.add({&bytes[at], end - at});
    bytes[end] = static_cast<char>(check.value());
    bytes[end + 1] = static_cast<char>(check.value() >> 8);
    at = end + trace::check_bytes;
  }
  return bytes;
}

void check_tables(const trace::Tables& tables) {
  for (const trace::Frame& frame : tables.frames) {
    MUST(frame.module < tables.modules.size() && frame.line >= 0);
  }
  for (const auto& stack : tables.stacks) {
    for (const uint32_t frame : stack.frames) MUST(frame < tables.frames.size());
  }
  for (const DeviceIdentity& device : tables.devices) MUST(device.index >= -1);
  MUST(tables.is_finished + tables.is_cut_off + tables.was_stopped <= 1);
}

void read_bytes(const std::string& bytes) {
  static const int file = memfd_create("trace", 0);
  MUST(ftruncate(file, 0) == 0);
  MUST(pwrite(file, bytes.data(), bytes.size(), 0) == static_cast<ssize_t>(bytes.size()));

  Nanoseconds time = 0;
  const auto check_event = [&](const trace::Tables& tables, const trace::Event& event) {
    MUST((!event.has_device() || event.device < tables.devices.size()) &&
         event.stack < tables.stacks.size());
    MUST(static_cast<size_t>(event.kind) < kind_names.size());
    MUST(event.time >= time && event.time <= INT64_MAX - tables.process.start);
    time = event.time;
  };
  try {
    check_tables(trace::read("/proc/self/fd/" + std::to_string(file), check_event));
  } catch (const CommandError& error) {
    MUST(printable(error.what()) == error.what());
  }
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string bytes(data, data + size);
  read_bytes(bytes);
  read_bytes(with_checks_mended(bytes));
  return 0;
}
