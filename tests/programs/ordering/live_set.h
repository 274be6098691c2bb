// The buffers that all threads hold, to check each new one against.
#pragma once

#include "ordered.h"

// Requires that it is aligned, overlaps no other, and lies within one of the driver's allocations.
void add_live(struct range range);
// Call it before the free, after which another thread may get the address.
void remove_live(struct range range);
