// Signals, as the queues and the copy engine use them.
#pragma once

#include <hsa/hsa.h>

#include "workers.h"

namespace sim {

// The system timestamp, in nanoseconds.
uint64_t now();

// A signal whose every store posts `job` to `lane`.
hsa_signal_t create_doorbell(Lane& lane, Job job);
void destroy_signal(hsa_signal_t signal);

void wait_for_zero(hsa_signal_t signal);

// Posts `job` to `lane` once the signal is zero.
void post_at_zero(hsa_signal_t signal, Lane& lane, Job job);

// Ends an operation begun at `started`. The signal may be null.
void complete(hsa_signal_t signal, uint64_t started);

}  // namespace sim
