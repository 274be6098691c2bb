// A cap that no call reached.
#pragma once

namespace vramshim {

// At the exit of a process in which no vendor's function came to us.
void warn_if_bypassed();

}  // namespace vramshim
