#include "tracker/stacks/plumbing.h"

#include <fmt/core.h>

namespace vramshim {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::string_view terminal_cell = "<ipython-input-";

struct KnownLibrary {
  std::string_view stem;
  const char* symbol;
  ModuleRole role;
};

constexpr KnownLibrary known_libraries[] = {
    {"libpython3", "Py_GetVersion", ModuleRole::interpreter},
    {"libffi", "ffi_call", ModuleRole::interpreter},
    {"_ctypes", "PyInit__ctypes", ModuleRole::interpreter},
    {"_cffi_backend", "PyInit__cffi_backend", ModuleRole::interpreter},
    {"libvramshim", "vramshim_find", ModuleRole::runtime},
    {"libcuda", "cuInit", ModuleRole::runtime},
    {"libcudart", "cudaMalloc", ModuleRole::runtime},
    {"libamdhip64", "hipMalloc", ModuleRole::runtime},
    {"libhsa", "hsa_init", ModuleRole::runtime},
    {"libc", "gnu_get_libc_version", ModuleRole::runtime},
    {"libpthread", "pthread_create", ModuleRole::runtime},
    {"libdl", "dlopen", ModuleRole::runtime},
    {"libstdc++", "__cxa_throw", ModuleRole::runtime},
    {"ld", "__tls_get_addr", ModuleRole::runtime},
};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// Whether `path` has this folder, perhaps with a version after its name: /opt/rocm-6.3.0/.
bool has_versioned_folder(std::string_view path, std::string_view folder) {
  const size_t at = path.find(folder);
  const size_t end =
      at == path.npos ? at : path.find_first_not_of("0123456789.-t", at + folder.size());
  return end != path.npos && path[end] == '/';
}

bool is_installed_path(std::string_view path) {
  return is_installed_python(path) || contains(path, "/include/c++/") ||
         has_versioned_folder(path, "/usr/local/cuda") || has_versioned_folder(path, "/opt/rocm") ||
         starts_with_any(path, {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/include/",
                                "/opt/nvidia/"});
}

}  // namespace

bool is_library_among(std::string_view path, std::initializer_list<std::string_view> stems) {
  const std::string_view name = file_name_of(path);
  return contains(name, ".so") &&
         std::ranges::count(stems, name.substr(0, name.find_first_of(".-"))) > 0;
}

ModuleRole module_role(std::string_view path, bool is_program,
                       FunctionRef<bool(const char*)> has_symbol) {
  if (is_program) {
    const std::string_view name = file_name_of(path);
    const bool is_python = name.starts_with("python") &&
                           name.find_first_not_of("0123456789.dt", 6) == name.npos &&
                           has_symbol("Py_BytesMain");
    return is_python ? ModuleRole::interpreter : ModuleRole::program;
  }
  for (const auto& [stem, symbol, role] : known_libraries) {
    if (is_library_among(path, {stem}) && has_symbol(symbol)) return role;
  }
  return ModuleRole::library;
}

bool is_plumbing_function(std::string_view function) {
  const size_t after_result = function.substr(0, function.find_first_of("<(")).rfind(' ') + 1;
  function.remove_prefix(after_result);
  // A static CUDA runtime and the vendors' inline wrappers are part of the program's own file. Only
  // their calls that allocate or free are named: programs have functions such as cudaSetup.
  return function == "_start" ||
         starts_with_any(function,
                         {"cudaMalloc", "cudaHostAlloc", "cudaHostRegister", "cudaGraphLaunch",
                          "cudaFree", "cudart::", "__cudart", "libcudart_static_", "hipMalloc",
                          "hipHostMalloc", "hipHostAlloc", "__libc_", "_Py", "PyEval_", "PyObject_",
                          "ffi_call", "std::__invoke", "std::thread::_"});
}

bool is_installed_python(std::string_view file) {
  return contains(file, "/site-packages/") || contains(file, "/dist-packages/") ||
         has_versioned_folder(file, "/lib/python3") ||
         has_versioned_folder(file, "/lib64/python3") || file.starts_with("<frozen ");
}

bool is_gpu_library(std::string_view path) {
  return file_name_of(path).starts_with("libcudnn_") ||
         is_library_among(
             path, {"libcublas",    "libcublasLt",  "libcudnn",      "libcufft",     "libcurand",
                    "libcusolver",  "libcusparse",  "libcusparseLt", "libcutensor",  "libnvjpeg",
                    "libnccl",      "librccl",      "librocblas",    "librocfft",    "librocrand",
                    "librocsolver", "librocsparse", "libhipblas",    "libhipblaslt", "libMIOpen",
                    "libc10_cuda",  "libc10_hip"});
}

bool is_installed_binary(std::string_view path, ModuleRole role) {
  if (role != ModuleRole::library) return role != ModuleRole::program;
  // These may lie anywhere: in a conda environment, a cluster's module, the program's own tree.
  return is_installed_path(path) || is_gpu_library(path) ||
         is_library_among(path, {"libtorch", "libtorch_cpu", "libtorch_cuda", "libtorch_hip",
                                 "libtorch_python", "libc10", "libmpi", "libmpich", "libgomp"});
}

bool is_library_source(std::string_view file, std::string_view short_function, bool is_rust) {
  // A C++ program may well have a namespace called core.
  if (is_rust && starts_with_any(short_function, {"core::", "alloc::", "__rustc::"})) return true;
  if (file.ends_with(".rs") &&
      (starts_with_any(file, {"/rustc/", "library/core/", "library/alloc/", "library/std/",
                              "/rust/deps/", "/usr/src/rustc-"}) ||
       contains(file, "/lib/rustlib/") || contains(file, "/.cargo/"))) {
    return true;
  }
  return is_installed_path(file) ||
         starts_with_any(
             short_function,
             {"std::", "__gnu_cxx::", "thrust::", "cub::", "rmm::", "Kokkos::", "c10::", "at::"});
}

// A kernel calls it /tmp/ipykernel_PID/HASH.py.
bool is_notebook_cell(std::string_view file) {
  const std::string_view name = file_name_of(file);
  return file.starts_with(terminal_cell) ||
         (contains(file, "/ipykernel_") && name.ends_with(".py") &&
          name.find_first_not_of(digits) == name.size() - 3);
}

std::string cell_name(std::string_view file, std::optional<int> number) {
  if (file.starts_with(terminal_cell)) {
    file.remove_prefix(terminal_cell.size());
    return fmt::format("Cell In[{}]", file.substr(0, file.find_first_not_of(digits)));
  }
  return number ? fmt::format("Cell In[{}]", *number) : fmt::format("Cell {}", file_name_of(file));
}

std::string source_phrase(std::string_view file, int line) {
  if (line <= 0) return std::string(file);
  return fmt::format("{}{}{}", file, file.starts_with("Cell ") ? ", line " : ":", line);
}

}  // namespace vramshim
