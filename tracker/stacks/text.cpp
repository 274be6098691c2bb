// Stacks and their holdings as a few lines for people.
#include <algorithm>
#include <csignal>

#include "base/errno_guard.h"
#include "base/log.h"
#include "base/run.h"
#include "base/stack_room.h"
#include "base/wording.h"
#include "tracker/stacks/function_names.h"
#include "tracker/stacks/notebook.h"
#include "tracker/stacks/rows.h"
#include "tracker/stacks/symbols.h"

namespace vramshim {
namespace {

constexpr size_t holders_shown = 5;
constexpr size_t stacks_looked_up = 50;  // in their binaries. Python's lines cost nothing
constexpr size_t frames_shown = 6;
constexpr size_t longest_function_shown = 120;

// Template arguments and parameters can fill a screen.
std::string brief_function(std::string function) {
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  for (size_t at = 0; (at = function.find(unnamed, at)) != function.npos;) {
    function.erase(at, unnamed.size());
  }
  if (function.size() <= longest_function_shown) return function;
  return shortened(short_name(function), longest_function_shown / 2, longest_function_shown / 2);
}

std::string place_phrase(const Frame& frame, const SourcePlace& place) {
  const std::string function = brief_function(place.function);
  const std::string address =
      frame.module == nullptr
          ? fmt::format("{:#x}", frame.address)
          : fmt::format("{}+{:#x}", file_name_of(frame.module->path), frame.address);
  if (!place.file.empty() && place.line > 0) {
    return fmt::format("{} at {}", function.empty() ? address : function,
                       source_phrase(place.file, place.line));
  }
  return function.empty() ? address : fmt::format("{} in {}", function, address);
}

std::string frame_row(std::string_view text) { return message_line(fmt::format("      {}", text)); }

bool is_wanted(const Frame& frame, bool only_own) {
  if (frame.python != nullptr) return !only_own || !is_installed_python(frame.python->file);
  if (frame.module == nullptr) return !only_own;
  return only_own ? !is_installed_binary(frame.module->path, frame.module->role)
                  : !is_plumbing(frame.module->role);
}

std::vector<SourcePlace> places_to_show(SymbolReader& symbols, const Frame& frame, bool only_own) {
  if (const PythonLine* python = frame.python) {
    const std::string& file = python->file;
    return {{python->function, is_notebook_cell(file) ? cell_name(file, cell_number(file)) : file,
             python->line}};
  }
  std::vector<SourcePlace> places = symbols.places_of(frame);
  std::erase_if(places, [&](const SourcePlace& place) {
    return is_plumbing_function(place.function) ||
           (only_own && is_library_source(place.file, short_name(place.function), place.is_rust));
  });
  return places;
}

// The lines of stacks, each with a number. The user's own say why memory is held, so a stack that
// has any shows only those.
class FrameLines {
 public:
  explicit FrameLines(SymbolReader& symbols) : symbols_(symbols) {}

  // Nothing once too many stacks have needed their binaries.
  std::optional<std::vector<uint32_t>> of(StackId stack) {
    for (const bool only_own : {true, false}) {
      std::vector<uint32_t> lines;
      bool has_looked_up = false;
      for (const Frame& frame : stack_numbered(stack).frames) {
        if (!is_wanted(frame, only_own)) continue;
        if (frame.python == nullptr && !std::exchange(has_looked_up, true) &&
            ++looked_up_ > stacks_looked_up) {
          return {};
        }
        for (const SourcePlace& place : places_to_show(symbols_, frame, only_own)) {
          lines.push_back(number_of(place_phrase(frame, place)));
        }
      }
      if (!lines.empty()) return lines;
    }
    return std::vector{number_of(stack_numbered(stack).frames.empty()
                                     ? "no stack was recorded"
                                     : "only frames of the runtime")};
  }

  // `partings` are the positions of further lines, which tell it from other stacks.
  std::string text(std::span<const uint32_t> lines, std::span<const size_t> partings = {}) const {
    std::string text;
    size_t next = 0;
    while (next < std::min(lines.size(), frames_shown)) text += frame_row(*texts_[lines[next++]]);
    for (const size_t parting : partings) {
      if (parting > next) text += frame_row("...");
      text += frame_row(*texts_[lines[parting]]);
      next = parting + 1;
    }
    return next < lines.size() ? text + frame_row("...") : text;
  }

 private:
  uint32_t number_of(std::string text) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(text), texts_.size());
    if (is_new) texts_.push_back(&entry->first);
    return entry->second;
  }

  SymbolReader& symbols_;
  size_t looked_up_ = 0;
  std::map<std::string, uint32_t> numbers_;
  std::vector<const std::string*> texts_;
};

std::string amount_phrase(const Held& held) {
  return fmt::format("{} in {}", format_size(held.bytes), counted(held.count, "allocation"));
}

std::string described_holders(SymbolReader& symbols, std::span<const Holder> holders) {
  FrameLines lines(symbols);
  std::map<StackId, std::vector<uint32_t>> lines_by_stack;
  std::vector<SiteShare> shares;
  Held rest;
  size_t others = 0;
  for (const Holder& holder : holders) {
    if (role_of(holder.stack) == Role::segment) continue;
    const Held held{static_cast<uint64_t>(holder.bytes), static_cast<uint64_t>(holder.allocations)};
    if (const auto frames = lines.of(holder.stack)) {
      shares.push_back(
          {holder.stack, held, held.bytes, lines_by_stack[holder.stack] = *frames, frames_shown});
    } else {
      rest += held;
      ++others;
    }
  }

  std::string text;
  size_t shown = 0;
  for (const Row& row : rows_of(std::move(shares))) {
    if (shown++ < holders_shown) {
      text += message_line(fmt::format("    {} from", amount_phrase(row.held))) +
              lines.text(lines_by_stack[row.site], row.partings);
    } else {
      rest += row.held;
      ++others;
    }
  }
  if (others == 0) return text;
  return text + message_line(fmt::format("    and {} with {}", counted(others, "more stack"),
                                         amount_phrase(rest)));
}

// libdw takes hundreds of kilobytes of stack. Signals wait, since a garbage collector's handler
// must not find the thread on another stack than its own. Empty if host memory runs out.
std::string with_symbols(FunctionRef<std::string(SymbolReader&)> describe) {
  static constinit std::atomic<bool> has_hinted = false;
  sigset_t all_signals;
  sigset_t program_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &program_mask);
  std::string text;
  run_on_spare_stack([&] {
    try {
      SymbolReader symbols;
      text = describe(symbols);
      if (!symbols.lacked_libdw() || launcher_rank().value_or(0) != 0 || has_hinted.exchange(true))
        return;
      text +=
          message_line("    for names and lines, install libdw.so.1 (libdw1 on Debian and Ubuntu)");
    } catch (const std::bad_alloc&) {
      text.clear();
    }
  });
  pthread_sigmask(SIG_SETMASK, &program_mask, nullptr);
  return text;
}

}  // namespace

std::vector<NamedCall> calls_of(StackId stack, bool as_shown) {
  std::vector<NamedCall> calls;
  const auto add_calls = [&](SymbolReader& symbols, bool only_own) {
    for (const Frame& frame : stack_numbered(stack).frames) {
      if (!is_wanted(frame, only_own)) continue;
      const std::string library(frame.module != nullptr ? file_name_of(frame.module->path) : "");
      for (const SourcePlace& place : places_to_show(symbols, frame, only_own)) {
        calls.push_back({place.function, library, place.file, place.line});
      }
    }
  };
  const ErrnoGuard errno_guard;
  with_symbols([&](SymbolReader& symbols) {
    if (as_shown) add_calls(symbols, true);
    if (calls.empty()) add_calls(symbols, false);
    return std::string();
  });
  return calls;
}

std::string stack_text(StackId stack) {
  if (stack_numbered(stack).frames.empty()) return {};
  const ErrnoGuard errno_guard;
  return with_symbols([&](SymbolReader& symbols) {
    FrameLines lines(symbols);
    return lines.text(lines.of(stack).value_or(std::vector<uint32_t>()));
  });
}

std::string holders_text(std::span<const Holder> holders) {
  if (holders.empty()) return {};
  const ErrnoGuard errno_guard;
  return with_symbols([&](SymbolReader& symbols) { return described_holders(symbols, holders); });
}

}  // namespace vramshim
