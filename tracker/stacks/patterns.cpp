#include "tracker/stacks/patterns.h"

#include <fnmatch.h>

#include <array>

#include "tracker/stacks/function_names.h"
#include "tracker/stacks/plumbing.h"

namespace vramshim {

// Only * is special, as for LeakSanitizer: names are full of brackets.
Pattern::Pattern(std::string_view text) : text_(text) {
  // Or file.py:1 would stand for line 12 too.
  const size_t number = text.find_last_not_of("0123456789");
  const bool names_line = number < text.size() - 1 && text[number] == ':';
  const bool is_at_end = text.ends_with('$');
  text.remove_suffix(is_at_end ? 1 : 0);
  if (text.starts_with('^')) {
    text.remove_prefix(1);
  } else {
    wildcards_ = "*";
  }
  for (const char letter : text) {
    if (letter == '?' || letter == '[' || letter == '\\') wildcards_ += '\\';
    wildcards_ += letter;
  }
  if (!is_at_end && !names_line) wildcards_ += '*';
}

bool Pattern::matches(const std::string& function, const std::string& library,
                      const std::string& file, int line) const {
  const std::array names{function, short_name(function), library, file, source_phrase(file, line)};
  return std::ranges::any_of(names, [&](const std::string& name) {
    return fnmatch(wildcards_.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace vramshim
