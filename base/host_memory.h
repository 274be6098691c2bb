// How much of the host's memory this process may use.
#pragma once

#include <cstddef>
#include <string>

namespace vramshim {

// The machine's RAM, or the limit of a cgroup around this process if that is less.
size_t usable_host_memory();

// Why taking `bytes` more would bring the machine or a cgroup close to the kernel's OOM killer.
// Empty if it would not.
std::string host_memory_shortage(size_t bytes);

}  // namespace vramshim
