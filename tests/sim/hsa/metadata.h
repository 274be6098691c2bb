// Reads a code object's MessagePack note to learn where each kernel's arguments lie.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sim {

// The offsets of the arguments that a kernel declares, by the name of its descriptor's symbol.
using ArgumentOffsets = std::map<std::string, std::vector<size_t>>;

ArgumentOffsets read_argument_offsets(const uint8_t* note);

}  // namespace sim
