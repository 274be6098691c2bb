// Text that people typed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace vramshim {

// Without the spaces and quotes around it.
std::string_view unwrapped(std::string_view text);

std::string lowercase(std::string_view text);

// "none" or "off", in any case.
bool means_none(std::string_view text);

// With a leading "~/" as the home folder.
std::string as_path(std::string_view text);

// The parts between any of the separators, without the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);

// With control characters and invalid UTF-8 escaped, so that a terminal shows it and does not obey
// it.
std::string printable(std::string_view text);

// Of a saved file: UTF-8, or UTF-16 with a byte order mark, as Windows writes it. Any other byte is
// read as Latin-1.
std::string as_utf8(std::string_view bytes);

void append_utf8(std::string& text, uint32_t code_point);

// The same in every build, which std::hash need not be.
uint64_t stable_hash(std::string_view text);

size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace vramshim
