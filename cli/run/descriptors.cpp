#include "cli/run/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <vector>

namespace vramshim {
namespace {

std::vector<int> open_descriptors() {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    found.push_back(std::stoi(entry.path().filename()));
  }
  return found;
}

}  // namespace

void occupy_standard_descriptors() {
  for (int standard = 0; standard <= STDERR_FILENO; ++standard) {
    if (fcntl(standard, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

void close_inherited_descriptors() {
  for (const int descriptor : open_descriptors()) {
    // Our own are all closed by exec, and one that came through exec is not.
    if (descriptor != STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0) close(descriptor);
  }
}

void close_descriptors_except(int kept) {
  for (const int descriptor : open_descriptors()) {
    if (descriptor != kept) close(descriptor);
  }
}

std::array<int, 2> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot start the program");
  }
  return ends;
}

}  // namespace vramshim
