// What the simulated driver and the simulated NVML call a physical device.
#pragma once

#include <array>
#include <cstdio>
#include <string>

namespace gpusim {

inline std::array<char, 16> uuid_bytes(int physical) {
  std::array<char, 16> bytes{"gpusim-cuda-dev"};
  bytes[15] = static_cast<char>(physical);
  return bytes;
}

inline std::string uuid_text(int physical) {
  std::string text = "GPU";
  for (int at = 0; const unsigned char byte : uuid_bytes(physical)) {
    char digits[4];
    const bool dash = at == 0 || at == 4 || at == 6 || at == 8 || at == 10;
    std::snprintf(digits, sizeof digits, dash ? "-%02x" : "%02x", byte);
    text += digits;
    ++at;
  }
  return text;
}

}  // namespace gpusim
