// What the doctor finds, printed as it goes, since a driver may keep it waiting.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

#include "base/text.h"

namespace vramshim {

enum class Finding { fact, ok, note, problem };

class Findings {
 public:
  void section(std::string_view title) {
    fmt::print("{}{}\n", has_begun_ ? "\n" : "", printable(title));
    has_begun_ = true;
  }

  template <class... Args>
  void add(Finding kind, fmt::format_string<Args...> format, Args&&... args) {
    constexpr const char* labels[] = {"", "ok", "note", "PROBLEM"};
    fmt::print("  {:<8} {}\n", labels[static_cast<int>(kind)],
               printable(fmt::format(format, std::forward<Args>(args)...)));
    std::fflush(stdout);
    problems_ += kind == Finding::problem ? 1 : 0;
  }

  int problems() const { return problems_; }

 private:
  bool has_begun_ = false;
  int problems_ = 0;
};

}  // namespace vramshim
