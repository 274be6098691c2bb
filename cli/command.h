// What all subcommands share.
#pragma once

#include <stdexcept>
#include <string>

namespace vramshim {

// Its message is for the user, and the command exits with its code.
struct CommandError : std::runtime_error {
  explicit CommandError(const std::string& message, int exit_code = 2)
      : std::runtime_error(message), exit_code(exit_code) {}
  int exit_code;
};

}  // namespace vramshim
