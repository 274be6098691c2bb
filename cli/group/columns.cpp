#include "cli/group/columns.h"

#include <cwchar>

#include "base/text.h"

namespace vramshim {
namespace {

// A byte that the locale cannot read is taken to fill one column.
template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    const size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
    const bool is_known = length >= 1 && length <= text.size();
    const int width = is_known ? wcwidth(character) : 1;
    visit(text.substr(0, is_known ? length : 1), static_cast<size_t>(width < 0 ? 1 : width));
    text.remove_prefix(is_known ? length : 1);
  }
}

}  // namespace

size_t columns_of(const std::string& text) {
  size_t columns = 0;
  for_each_character(text, [&](std::string_view, size_t width) { columns += width; });
  return columns;
}

std::string column_range(const std::string& text, size_t first, size_t count) {
  std::string range;
  size_t column = 0;
  for_each_character(text, [&](std::string_view bytes, size_t width) {
    if (column >= first && column + width <= first + count) range += bytes;
    column += width;
  });
  return range;
}

std::string cut_to(const std::string& text, size_t width) {
  return columns_of(text) <= width ? text : column_range(text, 0, width - 1) + "+";
}

std::string padded(const std::string& text, size_t width) {
  const std::string cut = cut_to(printable(text), width);
  return cut + std::string(width - columns_of(cut), ' ');
}

std::string without_folder(const std::string& command) {
  return command.substr(command.rfind('/', command.find(' ')) + 1);
}

}  // namespace vramshim
