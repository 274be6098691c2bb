// One line of a file for --suppress. The library and the command share this.
#pragma once

#include <string>
#include <string_view>

namespace vramshim {

class Pattern {
 public:
  explicit Pattern(std::string_view text);

  const std::string& text() const { return text_; }
  // Whether it matches the function, the library, the file or the line of one frame.
  bool matches(const std::string& function, const std::string& library, const std::string& file,
               int line) const;

 private:
  std::string text_;
  std::string wildcards_;
};

}  // namespace vramshim
