#include "tracker/stacks/python.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#include "base/knobs.h"
#include "base/loader.h"
#include "base/log.h"
#include "base/text.h"
#include "tracker/stacks/notebook.h"
#include "tracker/stacks/python_layouts.h"

namespace vramshim {
namespace {

using PythonData = const char*;

// None of these functions needs the interpreter's lock: faulthandler does without it too.
struct Interpreter {
  void* library = nullptr;
  PythonLayout layout{};
  PythonData (*this_thread)() = nullptr;
  int (*is_finalizing)() = nullptr;
  int (*line_at)(PythonData code, int offset) = nullptr;
  PythonData code_type = nullptr;
  PythonData evaluate = nullptr;
  DigestTable<PythonLine, 4096> lines;
};

constinit Interpreter* cpython = nullptr;  // set once, and read first by `peek`

template <class Value = PythonData>
Value member(PythonData object, size_t offset) {
  Value value;
  std::memcpy(&value, object + offset, sizeof value);
  return value;
}

struct PythonText {
  std::string_view units;
  size_t unit_size = 1;
};

PythonText text_of(PythonData string) {
  const auto state = member<uint8_t>(string, PythonLayout::text_state);
  const size_t unit_size = state >> 2 & 7;
  const bool is_compact = (state & 0x20) != 0;
  const bool is_ascii = (state & 0x40) != 0;
  if (!is_compact) return {"?"};  // an instance of a subclass
  return {{string + (is_ascii ? cpython->layout.text.ascii : cpython->layout.text.other),
           member<size_t>(string, PythonLayout::length) * unit_size},
          unit_size};
}

std::string utf8_of(PythonText text) {
  std::string bytes;
  for (size_t at = 0; at < text.units.size(); at += text.unit_size) {
    uint32_t point = 0;
    std::memcpy(&point, &text.units[at], text.unit_size);
    // Python keeps the bytes of a file name that are not UTF-8 as lone surrogates.
    if (point >= 0xdc80 && point <= 0xdcff) {
      bytes += static_cast<char>(point);
    } else {
      append_utf8(bytes, point);
    }
  }
  return bytes;
}

// Far quicker than a general hash on short texts, and the Digest mixes the result.
[[gnu::always_inline]] inline uint64_t folded(uint64_t sum, std::string_view bytes) {
  const auto step = [&](uint64_t word) { sum = std::rotl(sum, 23) * 0x9e3779b97f4a7c15 + word; };
  if (bytes.size() < 8) {
    uint64_t word = 0;
    for (const char byte : bytes) word = word << 8 | static_cast<uint8_t>(byte);
    step(word);
    return sum;
  }
  for (size_t at = 0; at + 8 < bytes.size(); at += 8) step(member<uint64_t>(&bytes[at], 0));
  step(member<uint64_t>(&bytes[bytes.size() - 8], 0));
  return sum + bytes.size();
}

struct RunningCode {
  PythonData code;
  int offset;  // in bytes

  PythonText file() const { return text_of(member(code, cpython->layout.code.file)); }
  PythonText name() const { return text_of(member(code, cpython->layout.code.name)); }

  // The address of a code object is soon another's, so this goes by content too. Of a long table of
  // lines it takes only the ends, since a framework has thirty such frames under each tensor.
  void add_to(Digest& digest) const {
    constexpr size_t each_end = 32;
    const PythonData table = member(code, cpython->layout.code.lines);
    const std::string_view lines(table + PythonLayout::bytes,
                                 member<size_t>(table, PythonLayout::length));
    uint64_t content =
        member<uint32_t>(code, cpython->layout.code.first_line) + (uint64_t{lines.size()} << 32);
    content = folded(folded(content, file().units), name().units);
    content = folded(content, lines.substr(0, each_end));
    if (lines.size() > each_end) {
      content = folded(content, lines.substr(lines.size() - each_end));
      digest.add_address(code).add_address(table);
    }
    digest.add(content).add(offset);
  }
};

int offset_in(PythonData code, PythonData frame) {
  const PythonLayout& layout = cpython->layout;
  if (layout.minor == 9) return member<int>(frame, layout.frame.instruction);
  if (layout.minor == 10) return member<int>(frame, layout.frame.instruction) * 2;
  return static_cast<int>(member(frame, layout.frame.instruction) - code -
                          layout.code.instructions);
}

// Calls `running` for each frame, and `evaluated_at` after those that one native call evaluates.
// An interpreter that ends frees the state of its daemon threads, but says so first: hence what was
// read is followed only after asking.
template <class Running, class EvaluatedAt>
void walk_python(const Running& running, const EvaluatedAt& evaluated_at) {
  if (peek(cpython) == nullptr || cpython->is_finalizing()) return;
  const PythonLayout& layout = cpython->layout;
  const PythonData thread = cpython->this_thread();
  if (thread == nullptr) return;
  PythonData cframe = layout.thread.cframe != 0 ? member(thread, layout.thread.cframe) : nullptr;
  if (cpython->is_finalizing()) return;
  const bool is_in_cframe = layout.minor == 11 || layout.minor == 12;
  PythonData frame = member(is_in_cframe ? cframe : thread, layout.thread.frame);

  for (int count = 0; frame != nullptr && count < 2 * most_stack_depth; ++count) {
    if (cpython->is_finalizing()) return;
    const char entry = layout.minor >= 11 ? member<char>(frame, layout.frame.entry) : char{1};
    if (layout.minor >= 12 && entry >= PythonLayout::first_foreign_owner) {
      evaluated_at(frame);
    } else {
      // From 3.14 on, the low bits are tags.
      const auto code =
          reinterpret_cast<PythonData>(round_down(member<size_t>(frame, layout.frame.code), 8));
      if (code != nullptr && member(code, PythonLayout::type) == cpython->code_type) {
        running(RunningCode{code, offset_in(code, frame)});
      }
      if (layout.minor < 12 && entry != 0 && cframe != nullptr) {
        evaluated_at(cframe);
        cframe = member(cframe, layout.thread.previous_cframe);
      }
    }
    frame = member(frame, layout.frame.caller);
  }
}

const PythonLayout* layout_of(void* library, std::string_view release) {
  // Free-threaded and reference-tracing builds have larger objects, and something else here.
  PythonData object_type = nullptr;
  if (!find_symbol(object_type, library, "PyBaseObject_Type") ||
      member<size_t>(object_type, PythonLayout::basic_size) != PythonLayout::object_header ||
      release.find_first_not_of("0123456789.+") != release.npos) {
    return nullptr;
  }
  for (const PythonLayout& layout : python_layouts) {
    if (release.starts_with(fmt::format("3.{}.", layout.minor))) return &layout;
  }
  return nullptr;
}

}  // namespace

bool start_python(bool may_be_local) {
  static constinit std::atomic<bool> is_found = false;
  static constinit VendorLibrary local({{}, "Py_GetVersion"});
  if (is_found) return false;
  auto found = std::make_unique<Interpreter>();
  void* library = found->library = may_be_local ? local.handle() : RTLD_DEFAULT;
  const char* (*version_text)() = nullptr;
  if (!find_symbol(version_text, library, "Py_GetVersion") || is_found.exchange(true)) return false;
  const std::string_view version = version_text();
  const std::string_view release = version.substr(0, version.find(' '));
  const PythonLayout* layout = layout_of(library, release);
  if (layout != nullptr &&
      find_symbol(found->this_thread, library, "PyGILState_GetThisThreadState") &&
      find_symbol(found->is_finalizing, library,
                  layout->minor >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing") &&
      find_symbol(found->line_at, library, "PyCode_Addr2Line") &&
      find_symbol(found->code_type, library, "PyCode_Type") &&
      find_symbol(found->evaluate, library, "_PyEval_EvalFrameDefault")) {
    found->layout = *layout;
    __atomic_store_n(&cpython, found.release(), __ATOMIC_RELEASE);
    return true;
  }
  if (stacks_are_on()) {
    log(LogLevel::warn,
        "call stacks will have no Python lines: this build of Python {} is not known (releases of "
        "3.{} to 3.{} are, unless free-threaded)",
        release, python_layouts.front().minor, python_layouts.back().minor);
  }
  return false;
}

bool python_is_running(std::string_view function, std::string_view path_end) {
  bool found = false;
  walk_python(
      [&](const RunningCode& running) {
        found |= running.name().units == function && utf8_of(running.file()).ends_with(path_end);
      },
      [](PythonData) {});
  return found;
}

bool digest_python_calls(Digest& digest) {
  bool any = false;
  walk_python(
      [&](const RunningCode& running) {
        running.add_to(digest);
        any = true;
      },
      [&](PythonData) { digest.add(0); });
  return any;
}

std::vector<PythonCall> python_calls(std::span<const NativeCall> native) {
  std::vector<PythonCall> calls;
  size_t placed = 0;
  walk_python(
      [&](const RunningCode& running) {
        const int line = cpython->line_at(running.code, running.offset);
        if (line <= 0) return;  // the interpreter's own glue
        PythonLine found{utf8_of(running.file()), utf8_of(running.name()), line};
        if (is_notebook_cell(found.file)) ask_for_cell_number(found.file, cpython->library);
        const Digest key = Digest().add(found.file).add(found.function).add(line);
        calls.push_back({&cpython->lines.find_or_add(key, [&] { return std::move(found); })});
      },
      [&](PythonData place) {
        while (placed < calls.size()) calls[placed++].place = reinterpret_cast<uintptr_t>(place);
      });
  if (calls.empty() || cpython->layout.minor > 9) return calls;

  // 3.9 leaves no mark on the native stack, but evaluates each frame in a call of its own.
  for (const NativeCall& call : native) {
    if (placed < calls.size() && call.function == reinterpret_cast<uintptr_t>(cpython->evaluate)) {
      calls[placed++].place = call.stack_pointer;
    }
  }
  return calls;
}

}  // namespace vramshim
