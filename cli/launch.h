// Starts a program under the library.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace vramshim {

// Its message is for the user, and the command exits with its code.
struct CommandError : std::runtime_error {
  explicit CommandError(const std::string& message, int exit_code = 2)
      : std::runtime_error(message), exit_code(exit_code) {}
  int exit_code;
};

// Checks the knobs in the environment, and becomes the program: so its signals, terminal and exit
// status are its own.
[[noreturn]] void launch(std::vector<std::string> command);

}  // namespace vramshim
