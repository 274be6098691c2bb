#include "cli/report/names.h"

#include "tracker/stacks/plumbing.h"

namespace vramshim::report {
namespace {

bool is_installed_path(std::string_view path) {
  return is_installed_python(path) || path.find("/include/c++/") != path.npos ||
         starts_with_any(path, {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/include/",
                                "/usr/local/cuda", "/opt/rocm", "/opt/nvidia/"});
}

// The length of an operator's name at the start of `text`. Its brackets do not nest.
size_t operator_length(std::string_view text) {
  constexpr std::string_view word = "operator";
  if (!text.starts_with(word)) return 0;
  if (text.substr(word.size()).starts_with("()")) return word.size() + 2;
  const size_t end = std::min(text.find_first_not_of("<>=-", word.size()), text.size());
  if (end > word.size()) return end;
  return text.substr(end).starts_with(' ') ? end + 1 : 0;  // as in "operator new"
}

}  // namespace

std::string short_name(std::string_view function) {
  std::string name;
  int depth = 0;
  for (std::string_view rest = function; !rest.empty();) {
    const size_t length = std::max<size_t>(depth == 0 ? operator_length(rest) : 0, 1);
    const std::string_view word = rest.substr(0, length);
    rest.remove_prefix(length);
    if (word == "<" || word == "(" || (word == "[" && rest.starts_with("abi:"))) {
      ++depth;
    } else if (depth > 0) {
      if (word == "[") ++depth;
      if (word == ">" || word == ")" || word == "]") --depth;
    } else if (word != " ") {
      // An anonymous namespace leaves nothing before its "::".
      if (word != ":" || !name.empty()) name += word;
      if (name.ends_with("::::")) name.resize(name.size() - 2);
    } else if (!name.empty() && starts_with_any(rest, {"const", "volatile", "&"}) &&
               function[function.size() - rest.size() - 2] == ')') {
      rest.remove_prefix(std::min(rest.find(':'), rest.size()));
    } else if (!rest.starts_with('<')) {
      name.clear();  // that was the result type
    }
  }
  return name.empty() ? std::string(function) : name;
}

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
