// Which frames say nothing about who owns memory, and which are the user's own. The library and the
// command share these rules.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace vramshim {

// The numbers are those of the trace format.
enum class ModuleRole : uint8_t {
  library,
  program,
  runtime,      // ours, the vendor's or the system's
  interpreter,  // Python, and the glue through which it calls C
};

constexpr bool is_plumbing(ModuleRole role) { return role >= ModuleRole::runtime; }

inline std::string_view file_name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

inline bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

// Whether the file is one of `stems`, whatever its version: libc.so.6, libffi-9c61262e.so.8.
bool is_library_among(std::string_view path, std::initializer_list<std::string_view> stems);

// A name only suggests a role. `has_symbol` confirms it by one that such a file always has.
ModuleRole module_role(std::string_view path, bool is_program,
                       FunctionRef<bool(const char*)> has_symbol);

// `function` is demangled, with or without its result type and parameters.
bool is_plumbing_function(std::string_view function);

// Whether a Python file came with the interpreter or a package, and so is not the user's own.
bool is_installed_python(std::string_view file);

// cuBLAS and its like, which allocate for themselves.
bool is_gpu_library(std::string_view path);

// Native code is the user's own unless its binary was installed, or its source is a library's.
bool is_installed_binary(std::string_view path, ModuleRole role);
bool is_library_source(std::string_view file, std::string_view short_function, bool is_rust);

// Whether the file is one that IPython made up for a cell.
bool is_notebook_cell(std::string_view file);
// How to show such a file. `number` is the cell's, if that is known.
std::string cell_name(std::string_view file, std::optional<int> number);
// "file.py:12", or "Cell In[3], line 12".
std::string source_phrase(std::string_view file, int line);

}  // namespace vramshim
