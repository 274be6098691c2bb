// A framework that is refused frees its own cache and asks again. Only its last attempt should wait
// for others to free memory, or spill. This follows the attempts of the calling thread.
#pragma once

#include "pool/request.h"

namespace vramshim {

// Ask once for each request that does not fit, under no lock.
bool caller_will_ask_again(const Request& request);

// For every request that did not take the fast path.
void note_answer(const Request& request, Status status);

// One attempt may create many VMM handles. It has succeeded once they are mapped.
void note_mapping();

}  // namespace vramshim
