#include "base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/locale/encoding_utf.hpp>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

namespace vramshim {
namespace {

// Of the character that `text` starts with; 0 if that is not valid UTF-8.
size_t utf8_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text.front());
  const auto length = static_cast<size_t>(std::countl_one(first));
  if (length == 0) return 1;
  if (length == 1 || length > std::min<size_t>(text.size(), 4)) return 0;
  unsigned point = first & 0x7fU >> length;
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3f);
  }
  constexpr std::array<unsigned, 3> least{0x80, 0x800, 0x10000};
  const bool is_surrogate = point >= 0xd800 && point < 0xe000;
  return point >= least[length - 2] && point <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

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

bool means_none(std::string_view text) {
  return lowercase(text) == "none" || lowercase(text) == "off";
}

// No shell expands a tilde in a flag's value or in a file of variables.
std::string as_path(std::string_view text) {
  const char* home = std::getenv("HOME");
  std::string path(text);
  return text.starts_with("~/") && home != nullptr ? path.replace(0, 1, home) : path;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find_first_of(separators));
    if (!part.empty()) parts.emplace_back(part);
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const bool is_wide_control = length == 2 && text[0] == '\xc2' && (text[1] & 0x20) == 0;
    const auto byte = static_cast<unsigned char>(text[is_wide_control ? 1 : 0]);
    if (length == 0 || byte < 0x20 || byte == 0x7f || is_wide_control) {
      result += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string as_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    const size_t high = bytes.starts_with('\xff') ? 1 : 0;
    std::u16string units;
    for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
      units += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + high]) << 8 |
                                     static_cast<uint8_t>(bytes[at + 1 - high]));
    }
    return boost::locale::conv::utf_to_utf<char>(units);
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  std::string text;
  while (!bytes.empty()) {
    const size_t length = utf8_length(bytes);
    if (length == 0) append_utf8(text, static_cast<uint8_t>(bytes.front()));
    text += bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

void append_utf8(std::string& text, uint32_t code_point) {
  int more = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  text += static_cast<char>(more == 0 ? code_point : 0xff80 >> more | code_point >> 6 * more);
  while (more-- > 0) text += static_cast<char>(0x80 | (code_point >> 6 * more & 0x3f));
}

// FNV-1a.
uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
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
