// Small pieces of sentences.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace vramshim {

// "1 site", "2 sites", "3 processes".
inline std::string counted(uint64_t count, std::string_view noun) {
  const char* ending = count == 1 ? "" : noun.ends_with('s') ? "es" : "s";
  return std::to_string(count).append(" ").append(noun).append(ending);
}

inline std::string joined(std::span<const std::string> words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    if (&word != words.data()) text += separator;
    text += word;
  }
  return text;
}

// About `head` and `tail` bytes, cut between UTF-8 characters. The middle goes, since a function is
// known by its start and a path by its end.
inline std::string shortened(std::string_view text, size_t head, size_t tail) {
  if (text.size() <= head + tail) return std::string(text);
  const auto character_start = [&](size_t at) {
    for (int step = 0; step < 3 && at > 0 && (text[at] & 0xc0) == 0x80; ++step) --at;
    return at;
  };
  return std::string(text.substr(0, character_start(head)))
      .append("...")
      .append(text.substr(character_start(text.size() - tail)));
}

}  // namespace vramshim
