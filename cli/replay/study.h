// All that replaying finds out about one device.
#pragma once

#include "cli/replay/player.h"
#include "cli/replay/settings.h"

namespace vramshim::replay {

struct Study {
  const Script* script = nullptr;

  // With the baseline, all that was granted fits in `smallest`, and does not in `too_small`.
  size_t smallest = 0;
  size_t too_small = 0;
  size_t safe = 0;      // this and any larger cap fit, whatever is in the cache
  size_t granting = 0;  // the same, and with room for each refusal that a cap could avoid
  Outcome at_granting;

  size_t cap = unlimited;           // under which the settings are compared
  std::vector<Outcome> outcomes;    // of each setting
  std::optional<Outcome> spilling;  // with the baseline, if that does not fit the cap otherwise
};

// The smallest cap that is sure to hold `used` bytes, rounded as the device does.
size_t safe_cap(size_t used);

Study study(const Script& script, const std::vector<Setting>& settings,
            const std::optional<Cap>& limit);

}  // namespace vramshim::replay
