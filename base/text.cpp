#include "base/text.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

namespace vramshim {

std::string_view unwrapped(std::string_view text) {
  // With the no-break spaces and curly quotes that come along from a web page or a chat.
  constexpr std::array<std::string_view, 12> wrappings{
      " ", "\t", "\r", "\n", "\"", "'", "\u00a0", "\u202f", "\u2018", "\u2019", "\u201c", "\u201d"};
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view wrapping : wrappings) {
      if (text.starts_with(wrapping)) text.remove_prefix(wrapping.size());
      if (text.ends_with(wrapping)) text.remove_suffix(wrapping.size());
    }
  }
  return text;
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  // Not tolower: the program chooses the locale.
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  unsigned char previous = 0;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool utf8_control = previous == 0xc2 && byte >= 0x80 && byte < 0xa0;
    if (utf8_control) result.pop_back();
    if (byte < 0x20 || byte == 0x7f || utf8_control) {
      result += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    } else {
      result += letter;
    }
    previous = byte;
  }
  return result;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace vramshim
