#include "cli/report/names.h"

#include "tracker/stacks/plumbing.h"

namespace vramshim::report {
namespace {

bool is_installed_path(std::string_view path) {
  return is_installed_python(path) || path.find("/include/c++/") != path.npos ||
         starts_with_any(path, {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/include/",
                                "/usr/local/cuda", "/opt/rocm", "/opt/nvidia/"});
}

}  // namespace

std::string python_package(std::string_view file) {
  constexpr std::string_view folder = "-packages/";
  if (!is_installed_python(file)) return std::string(file_name_of(file));
  const size_t start = file.rfind(folder);
  if (start == file.npos) return "Python's library";
  file.remove_prefix(start + folder.size());
  return std::string(file.substr(0, file.find_first_of("/.")));
}

bool is_own_code(std::string_view binary, std::string_view file, std::string_view short_function) {
  // These may lie anywhere: in a conda environment, a cluster's module, the program's own tree.
  return !is_installed_path(binary) && !is_installed_path(file) &&
         !starts_with_any(file_name_of(binary),
                          {"libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver",
                           "libcusparse", "libnccl", "librccl", "librocblas", "librocfft",
                           "libhipblas", "libMIOpen", "libtorch", "libc10", "libmpi", "libgomp"}) &&
         !starts_with_any(
             short_function,
             {"std::", "__gnu_cxx::", "thrust::", "cub::", "rmm::", "Kokkos::", "c10::", "at::"});
}

}  // namespace vramshim::report
