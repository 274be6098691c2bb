// File descriptors of the launcher.
#pragma once

#include <sys/socket.h>

#include <array>

namespace vramshim {

// So that no file of ours is opened as stderr. The program still finds them closed.
void occupy_standard_descriptors();

// All but stderr, so that a pipe ends when the program closes it.
void close_inherited_descriptors();

void close_descriptors_except(int kept);

// It keeps messages apart, and is closed by exec.
std::array<int, 2> socket_pair();

template <class Value>
void send_value(int socket, const Value& value) {
  send(socket, &value, sizeof value, MSG_NOSIGNAL);
}

// False once the other end is closed.
template <class Value>
bool receive_value(int socket, Value& value) {
  return recv(socket, &value, sizeof value, 0) == sizeof value;
}

}  // namespace vramshim
