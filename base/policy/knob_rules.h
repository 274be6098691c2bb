// How a policy bears on a job's knobs: it gives their defaults, and no knob may loosen its caps.
#pragma once

#include "base/policy/user_policy.h"

namespace vramshim {

// `environment` holds NAME=value.
KnobReading read_knobs_under(const UserPolicy& policy, std::vector<const char*> environment);

}  // namespace vramshim
