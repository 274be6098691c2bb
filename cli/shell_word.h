// A word of a command line that is printed to be pasted.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace vramshim {

// For bash and zsh. Control characters can be shown only as the escapes of $'...'.
inline std::string shell_word(const std::string& word) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("%+,-./:=@_").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  const bool has_controls = printable(word) != word;
  std::string quoted = has_controls ? "$'" : "'";
  for (const char letter : word) {
    const auto byte = static_cast<unsigned char>(letter);
    if (has_controls && !is_plain(letter)) {
      quoted += fmt::format("\\x{:02x}", byte);
    } else {
      quoted += letter == '\'' ? std::string_view("'\\''") : std::string_view(&letter, 1);
    }
  }
  return quoted + "'";
}

}  // namespace vramshim
