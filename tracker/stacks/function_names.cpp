#include "tracker/stacks/function_names.h"

#include <cxxabi.h>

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

}  // namespace

std::string demangled(std::string_view symbol) {
  std::string name(symbol.substr(0, symbol.find_first_of(".@", 1)));  // .omp_outlined. has a name
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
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
