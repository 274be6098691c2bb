#include "tracker/stacks/function_names.h"

#include <cxxabi.h>
#define HAVE_DECL_BASENAME 1  // or its header declares one that clashes with glibc's
#include <libiberty/demangle.h>

#include <algorithm>
#include <cctype>
#include <memory>

namespace vramshim {
namespace {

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

using OwnedText = std::unique_ptr<char, void (*)(void*)>;

OwnedText rust_name(std::string_view symbol) {
  const std::string name(symbol.substr(0, symbol.find(".llvm.")));
  return {rust_demangle(name.c_str(), DMGL_RUST), std::free};
}

// `<a::B<T> as c::D>::f::<U>` becomes `a::B::f`. A type that has no path, such as `i32`, says less
// than its trait.
std::string without_generics(std::string_view path) {
  std::string name;
  int hidden = 0;  // the depth of the brackets that are left out
  for (size_t at = 0; at < path.size(); ++at) {
    const std::string_view rest = path.substr(at);
    if (rest.starts_with("->") || (hidden == 0 && rest.starts_with("::<"))) {
      ++at;
    } else if (rest.starts_with('<')) {
      hidden += name.empty() && hidden == 0 ? 0 : 1;
    } else if (rest.starts_with('>')) {
      hidden = std::max(hidden - 1, 0);
    } else if (hidden == 0 && rest.starts_with(" as ")) {
      const bool is_path = name.find("::") != name.npos && name.find_first_of("&*[( ") == name.npos;
      if (!is_path) name.clear();
      hidden = is_path ? 1 : 0;
      at += 3;
    } else if (hidden == 0) {
      name += rest.front();
    }
  }
  return name;
}

}  // namespace

bool is_rust_symbol(std::string_view symbol) { return rust_name(symbol) != nullptr; }

std::string demangled(std::string_view symbol) {
  if (const OwnedText rust = rust_name(symbol)) return without_generics(rust.get());
  std::string name(symbol.substr(0, symbol.find_first_of(".@", 1)));  // .omp_outlined. has a name
  if (!name.starts_with("_Z")) return name;
  const OwnedText plain(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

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

}  // namespace vramshim
