// The flags of `vramshim run`, by what someone wants to get done.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace vramshim::manual {

// The commands that take these flags, and then a program.
inline bool is_launcher(std::string_view command) {
  return command == "run" || command == "record" || command == "check";
}

struct Task {
  std::string_view title;
  std::string_view example;
};

// In the order of the help. The last has any flag that `placements` leaves out.
constexpr std::array tasks{
    Task{"Cap it", "vramshim run --limit 8GiB -- python train.py"},
    Task{"Speed it up", "vramshim run --fast -- ./solver"},
    Task{"Make it fit", "vramshim run --spill 16GiB -- python train.py"},
    Task{"Find the leak", "vramshim run --stacks on -- ./server"},
    Task{"Find the bug", "vramshim run --check on --fill poison -- ./solver"},
    Task{"Share a machine", "vramshim run --group lab --limit 50% -- ./job.sh"},
    Task{"See what it does", "vramshim run --stats run.json -- ./solver"},
};

struct Placement {
  std::string_view flag;
  std::string_view value;  // its placeholder
  std::string_view task;
};

// Within a task, the flag that most people want comes first.
constexpr std::array placements{
    Placement{"--limit", "SIZE", "Cap it"},
    Placement{"--per-process", "", "Cap it"},
    Placement{"--host-limit", "SIZE", "Cap it"},
    Placement{"--overhead", "SIZE", "Cap it"},
    Placement{"--managed", "MODE", "Cap it"},
    Placement{"--fast", "", "Speed it up"},
    Placement{"--pool", "MODE", "Speed it up"},
    Placement{"--async", "MODE", "Speed it up"},
    Placement{"--free", "MODE", "Speed it up"},
    Placement{"--cache", "SIZE", "Speed it up"},
    Placement{"--host-cache", "SIZE", "Speed it up"},
    Placement{"--reserve", "SIZE", "Speed it up"},
    Placement{"--grow", "SIZE", "Speed it up"},
    Placement{"--spill", "SIZE", "Make it fit"},
    Placement{"--retry", "TIME", "Make it fit"},
    Placement{"--headroom", "SIZE", "Make it fit"},
    Placement{"--stacks", "DEPTH", "Find the leak"},
    Placement{"--trace", "FILE", "Find the leak"},
    Placement{"--trace-limit", "SIZE", "Find the leak"},
    Placement{"--check", "MODE", "Find the bug"},
    Placement{"--fill", "MODE", "Find the bug"},
    Placement{"--disable", "", "Find the bug"},
    Placement{"--group", "NAME", "Share a machine"},
    Placement{"--decay", "TIME", "Share a machine"},
    Placement{"--publish", "MODE", "Share a machine"},
    Placement{"--stats", "FILE", "See what it does"},
    Placement{"--signal", "NAME", "See what it does"},
    Placement{"--log", "LEVEL", "See what it does"},
};

inline size_t place_of(std::string_view flag) {
  return std::ranges::find(placements, flag, &Placement::flag) - placements.begin();
}

inline Placement placement_of(std::string_view flag) {
  const size_t place = place_of(flag);
  return place < placements.size() ? placements[place]
                                   : Placement{flag, "VALUE", tasks.back().title};
}

}  // namespace vramshim::manual
