// Which frames say nothing about who owns memory. The library and the command share this rule.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace vramshim {

inline std::string_view file_name_of(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

inline bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

// Whether the file is one of `stems`, whatever its version: libc.so.6, libffi-9c61262e.so.8.
inline bool is_library_among(std::string_view path, std::initializer_list<std::string_view> stems) {
  const std::string_view name = file_name_of(path);
  return std::ranges::count(stems, name.substr(0, name.find_first_of(".-"))) > 0;
}

// The interpreter, and the glue through which it calls C.
inline bool is_python_module(std::string_view path) {
  return is_library_among(
      path, {"python", "python3", "libpython3", "libffi", "_ctypes", "_cffi_backend"});
}

inline bool is_plumbing_module(std::string_view path) {
  return is_python_module(path) ||
         is_library_among(path, {"libvramshim", "libcuda", "libcudart", "libamdhip64", "libhsa",
                                 "libc", "libpthread", "libdl", "libstdc++", "ld"});
}

// `function` is demangled, with or without its result type and parameters.
inline bool is_plumbing_function(std::string_view function) {
  const size_t after_result = function.substr(0, function.find_first_of("<(")).rfind(' ') + 1;
  function.remove_prefix(after_result);
  // A static CUDA runtime and the vendors' inline wrappers are part of the program's own file. Only
  // their allocating calls are named: programs have functions such as cudaSetup.
  return function == "_start" ||
         starts_with_any(function,
                         {"cudaMalloc", "cudaHostAlloc", "cudaHostRegister", "cudaGraphLaunch",
                          "cudart::", "__cudart", "libcudart_static_", "hipMalloc", "hipHostMalloc",
                          "hipHostAlloc", "__libc_", "_Py", "PyEval_", "PyObject_", "ffi_call",
                          "std::__invoke", "std::thread::_"});
}

// Whether a Python file came with the interpreter or a package, and so is not the user's own.
inline bool is_installed_python(std::string_view file) {
  const auto has = [&](std::string_view part) { return file.find(part) != file.npos; };
  return has("/site-packages/") || has("/dist-packages/") || has("/lib/python3") ||
         has("/lib64/python3") || file.starts_with("<frozen ");
}

}  // namespace vramshim
