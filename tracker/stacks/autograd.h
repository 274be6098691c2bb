// PyTorch runs a backward pass on threads of its own, which have no Python frames. The thread that
// calls backward() takes its own stack before it waits, so no thread reads another's frames.
#pragma once

#include "tracker/allocation.h"

namespace vramshim {

// Puts us between Python and PyTorch's engine, once. It takes the loader's lock.
void watch_backward_passes();

// On a thread of the engine's: the stack of the caller, if exactly one is waiting.
StackId stack_of_backward_call();

}  // namespace vramshim
