#include "shim/check/faults.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "base/descriptor.h"
#include "base/errno_guard.h"
#include "base/log.h"
#include "base/run.h"
#include "base/text.h"
#include "base/wording.h"
#include "shim/core/process.h"
#include "tracker/summary.h"

namespace vramshim::check {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array type_names{"overrun", "write after free", "double free", "invalid free",
                                "leak"};

std::vector<Pattern> patterns_of_job() {
  std::vector<Pattern> patterns;
  for (const std::string& line : split(process::knobs().check_patterns, "\n")) {
    if (!line.empty()) patterns.emplace_back(line);
  }
  return patterns;
}

std::string hex_of(std::span<const uint8_t> bytes) {
  std::string text;
  for (const uint8_t byte : bytes) text += fmt::format("{}{:02x}", text.empty() ? "" : " ", byte);
  return text;
}

std::string block_phrase(const Fault& fault) {
  return fmt::format("a block of {} at {:#x}", counted(fault.bytes, "byte"), fault.base);
}

std::string what_happened(const Fault& fault) {
  const std::string changed = counted(fault.count, "byte");
  switch (fault.type) {
    case Fault::Type::overrun:
      return fmt::format("{} written {} after {}", changed,
                         counted(fault.offset - fault.bytes, "byte"), block_phrase(fault));
    case Fault::Type::write_after_free:
      return fmt::format("{} written at offset {} of {}", changed, fault.offset,
                         block_phrase(fault));
    case Fault::Type::double_free:
      return block_phrase(fault) + " was freed before";
    case Fault::Type::leak:
      return fmt::format("{} in {} never freed", format_size(fault.bytes),
                         counted(fault.count, "allocation"));
    case Fault::Type::invalid_free:
      break;
  }
  if (fault.bytes == 0) return fmt::format("{:#x} {}", fault.base, fault.cause);
  if (fault.offset == 0) return fmt::format("{} {}", block_phrase(fault), fault.cause);
  return fmt::format("the pointer is at offset {} of {}", fault.offset, block_phrase(fault));
}

std::string headline(const Fault& fault) {
  return fmt::format("{}{}: {}", type_names[static_cast<size_t>(fault.type)],
                     fault.account != nullptr ? " on " + device_label(fault.account->device) : "",
                     what_happened(fault));
}

// One write, so that the lines of several processes stay whole.
void tell_launcher(const std::string& line) {
  const std::string& path = process::knobs().check_faults_path;
  const Descriptor file(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (const int error = file < 0 ? errno : write_whole(file, line)) {
    log(LogLevel::warn,
        "`vramshim check` will not count this process's faults: cannot write '{}': {}", path,
        std::strerror(error));
  }
}

}  // namespace

Reporter::Reporter() : patterns_(patterns_of_job()) {}

void Reporter::announce_process() {
  const ErrnoGuard errno_guard;
  if (!process::knobs().check_faults_path.empty()) tell_launcher("\n");
}

const Reporter::Described& Reporter::described(StackId stack) {
  {
    const Lock lock(mutex_);
    if (const auto known = stacks_.find(stack); known != stacks_.end()) return known->second;
  }
  Described made{stack_text(stack), {}};
  if (!process::knobs().check_faults_path.empty()) made.calls = calls_of(stack, true);
  for (const NamedCall& call :
       patterns_.empty() ? std::vector<NamedCall>() : calls_of(stack, false)) {
    made.is_suppressed |= std::ranges::any_of(patterns_, [&](const Pattern& pattern) {
      return pattern.matches(call.function, call.library, call.file, call.line);
    });
  }
  const Lock lock(mutex_);
  return stacks_.try_emplace(stack, std::move(made)).first->second;
}

std::string Reporter::text_of(const Fault& fault) {
  std::string text = message_line(headline(fault));
  const auto add_stack = [&](std::string_view label, std::optional<StackId> stack) {
    if (stack && !site_of(*stack).empty()) text += summary_row(label, "") + site_of(*stack);
  };
  if (!fault.written.empty()) {
    text += summary_row(
        "written", fmt::format("{}{}, from offset {}", hex_of(fault.written),
                               fault.count > fault.written.size() ? " ..." : "", fault.offset));
    const char* occasion = fault.whole_by                       ? "at a check"
                           : fault.type == Fault::Type::overrun ? "at its allocation"
                                                                : "at its free";
    text += summary_row("last seen whole",
                        fmt::format("{} ago, {}", format_duration(fault.whole_before), occasion));
    add_stack("by the check in", fault.whole_by);
  }
  add_stack("called by", fault.called_by);
  add_stack("allocated by", fault.allocated_by);
  add_stack("freed by", fault.freed_by);
  return text;
}

std::string Reporter::json_of(const Fault& fault) {
  const auto calls = [&](std::optional<StackId> stack) {
    if (!stack) return Json();
    Json list = Json::array();
    for (const auto& [function, library, file, line] : described(*stack).calls) {
      list.push_back(
          {{"function", function}, {"file", file}, {"line", line}, {"library", library}});
    }
    return list;
  };
  const std::optional<int> rank = launcher_rank();
  const bool is_write = !fault.written.empty();
  const bool is_leak = fault.type == Fault::Type::leak;
  const Json json{
      {"fault", type_names[static_cast<size_t>(fault.type)]},
      {"message", headline(fault)},
      {"pid", getpid()},
      {"rank", rank ? Json(*rank) : Json()},
      {"device", fault.account != nullptr ? Json(device_label(fault.account->device)) : Json()},
      {"address", is_leak ? Json() : Json(fmt::format("{:#x}", fault.base))},
      {"bytes", fault.bytes},
      {"offset", fault.offset},
      {"count", fault.count},
      {"written", hex_of(fault.written)},
      {"whole_seconds_before",
       is_write ? Json(static_cast<double>(fault.whole_before) / second) : Json()},
      {"seen_whole_by", calls(fault.whole_by)},
      {"called_by", calls(fault.called_by)},
      {"allocated_by", calls(fault.allocated_by)},
      {"freed_by", calls(fault.freed_by)}};
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

bool Reporter::report(const Fault& fault) try {
  const ErrnoGuard errno_guard;
  for (const auto& stack : {fault.allocated_by, fault.freed_by, fault.called_by}) {
    if (stack && described(*stack).is_suppressed) return false;
  }
  // An overrun is the allocation's, wherever it happens to be found.
  std::string site = site_of(fault.allocated_by.value_or(no_stack)) + '\0' +
                     site_of(fault.called_by.value_or(no_stack));
  if (fault.type == Fault::Type::write_after_free)
    site += site_of(fault.freed_by.value_or(no_stack));
  if (fault.type == Fault::Type::leak) site += device_label(fault.account->device);
  {
    const Lock lock(mutex_);
    if (!reported_.emplace(fault.type, std::move(site)).second) return true;
  }
  write_whole(STDERR_FILENO, text_of(fault));
  if (!process::knobs().check_faults_path.empty()) tell_launcher(json_of(fault));
  return true;
} catch (const std::bad_alloc&) {
  return true;
}

}  // namespace vramshim::check
