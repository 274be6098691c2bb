// Why a device cannot spill, in the words of both the library and `vramshim doctor`.
#pragma once

namespace vramshim {

constexpr const char* shares_host_memory = "it shares the host's memory";
constexpr const char* lacks_concurrent_managed_access =
    "it has no concurrent access to managed memory, as on WSL2";

}  // namespace vramshim
