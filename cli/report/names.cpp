#include "cli/report/names.h"

#include <cctype>

#include "tracker/stacks/plumbing.h"

namespace vramshim::report {
namespace {

bool is_installed_path(std::string_view path) {
  return is_installed_python(path) || path.find("/include/c++/") != path.npos ||
         starts_with_any(path, {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/include/",
                                "/usr/local/cuda", "/opt/rocm", "/opt/nvidia/"});
}

// A name or a single sign. An operator's name is one word, since its brackets do not nest.
std::string_view first_word(std::string_view text) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  const std::string_view word =
      text.substr(0, std::max<size_t>(std::ranges::find_if_not(text, is_letter) - text.begin(), 1));
  if (word != "operator") return word;
  for (const std::string_view sign :
       {"<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "->", "()", "<", ">", " "}) {
    if (text.substr(word.size()).starts_with(sign))
      return text.substr(0, word.size() + sign.size());
  }
  return word;
}

}  // namespace

std::string short_name(std::string_view function) {
  if (function.find_first_of("(<") == function.npos) return std::string(function);
  std::string name;
  int parentheses = 0;
  int angles = 0;  // within parentheses they may be comparisons, and are not counted
  for (std::string_view rest = function; !rest.empty();) {
    const std::string_view word = first_word(rest);
    rest.remove_prefix(word.size());
    if (word == "(" || (word == "[" && rest.starts_with("abi:"))) {
      ++parentheses;
    } else if (parentheses > 0) {
      parentheses += (word == "[") - (word == ")" || word == "]");
    } else if (word == "<" || angles > 0) {
      angles += (word == "<") - (word == ">");
    } else if (word != " ") {
      // An anonymous namespace leaves nothing before its "::".
      if (word != ":" || !(name.empty() || name.ends_with("::"))) name += word;
    } else if (const std::string_view next = first_word(rest);
               next == "const" || next == "volatile" || next == "&") {
      rest.remove_prefix(std::min(rest.find_first_not_of('&', next.size()), rest.size()));
    } else if (next != "<") {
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
