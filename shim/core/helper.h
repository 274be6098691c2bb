// The one thread of our own. It answers the group, lets idle blocks decay, and prints the summary
// on a signal. It starts only if one of those is asked for.
#pragma once

#include "base/knobs.h"

namespace vramshim {

class Context;
class Pool;

// `device` is null for pinned memory.
void have_helper_tend(Pool& pool, Context* device);

// Call once, under no lock.
void start_helper_if_needed(const Knobs& knobs);

}  // namespace vramshim
