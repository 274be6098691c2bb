// What all subcommands share.
#pragma once

#include <stdexcept>
#include <string>

#include "base/log.h"
#include "base/text.h"

namespace vramshim {

// Its message is for the user, and the command exits with its code.
struct CommandError : std::runtime_error {
  explicit CommandError(const std::string& message, int exit_code = 2)
      : std::runtime_error(message), exit_code(exit_code) {}
  int exit_code;
};

// One line on stderr.
inline void tell_user(std::string_view text) {
  write_whole(2, "vramshim: " + printable(text) + "\n");
}

}  // namespace vramshim
