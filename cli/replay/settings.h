// The settings that are worth comparing on a recording.
#pragma once

#include <string>
#include <vector>

#include "base/knobs.h"
#include "cli/replay/script.h"

namespace vramshim::replay {

struct Setting {
  enum class Affects { devices, host, both };

  std::string flags;  // of vramshim run
  Knobs knobs;        // read from those flags, so that what is played is what is printed
  Affects affects = Affects::both;
  std::string price;  // a sentence: what it costs that the figures do not show

  bool applies_to(const DeviceIdentity& device) const {
    return affects == Affects::both || (affects == Affects::host) == device.is_host();
  }
};

// The first is the baseline, and the others come in the order of how much they give up.
std::vector<Setting> settings_for(const Recording& recording);

// Throws a CommandError if `limit` is no value of --limit.
Cap read_limit(const std::string& limit);

// As a flag takes it, and exactly.
std::string size_flag(size_t bytes);

}  // namespace vramshim::replay
