#include "cli/report/keep_sources.h"

#include <sys/file.h>

#include "base/descriptor.h"
#include "cli/command.h"
#include "cli/report/binary.h"
#include "tracker/trace/record_writer.h"

namespace vramshim::report {
namespace {

std::string source_records(const trace::Tables& tables) {
  SymbolStore none({});
  std::map<uint32_t, Binary> binaries;
  trace::RunningCheck check = tables.check_at_end;
  std::string records;
  for (size_t number = 0; number < tables.frames.size(); ++number) {
    const trace::Frame& frame = tables.frames[number];
    const trace::Module& module = tables.modules[frame.module];
    if (frame.module == 0 || !frame.source.empty() || is_installed_binary(module.path, module.role))
      continue;
    const auto calls =
        binaries.try_emplace(frame.module, module, none).first->second.calls_at(frame.address);
    if (calls.back().function.empty() || calls.size() > 100) continue;
    trace::Body body;
    body.number(number).number(calls.size());
    for (const auto& [function, file, line] : calls)
      body.text(function).text(file).number(std::max(line, 0));
    const size_t start = records.size();
    records.resize(start + std::string_view(body).size() + 2 * trace::longest_number);
    records.resize(put_record(&records[start], trace::RecordType::frame_source, body, check) -
                   records.data());
  }
  return records;
}

}  // namespace

std::optional<trace::Tables> keep_sources(const std::string& path, size_t most_bytes) try {
  const Descriptor file(open(path.c_str(), O_RDWR | O_APPEND | O_CLOEXEC));
  if (file < 0 || flock(file, LOCK_EX | LOCK_NB) != 0) return std::nullopt;
  trace::Tables tables = trace::read(path, [](const auto&, const auto&) {});
  // With a full disk, as when it was stopped, there is no room for more.
  if (tables.format < 2 || tables.is_cut_off || tables.was_stopped) return tables;
  const std::string records = source_records(tables);
  if (records.empty() || tables.size + records.size() > most_bytes) return tables;
  // A process that was killed has left zeros at the end.
  const auto cut = [&] { return ftruncate(file, static_cast<off_t>(tables.size)) == 0; };
  if (cut() && write_whole(file, records) != 0) cut();
  return tables;
} catch (const CommandError&) {
  return std::nullopt;  // a report will name the fault
}

}  // namespace vramshim::report
