// vramshim doctor.
#pragma once

#include <string>
#include <vector>

namespace vramshim {

struct DoctorOptions {
  std::string timeout = "30s";
  std::string user;                  // whose policy to show; empty for everyone's
  std::vector<std::string> command;  // arguments are allowed, so that a command line can be pasted
};

[[noreturn]] void run_doctor(const DoctorOptions& options);

}  // namespace vramshim
