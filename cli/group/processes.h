// The processes on the boards that this user may see, and the counts of those that have ended.
#pragma once

#include "tracker/board/segments.h"
#include "tracker/group/view.h"

namespace vramshim {

// One process on one device.
struct ProcessView : MemberView {
  struct Idle {
    Nanoseconds at_least = 0;
    Nanoseconds at_most = 0;
  };

  DeviceIdentity device;
  int pid_here = 0;  // in the onlooker's namespace, if it can be seen from there
  std::string group;
  size_t cap = unlimited;
  std::optional<Idle> idle;     // nothing for one that only its group shows
  BoardEntry* entry = nullptr;  // likewise; it lasts as long as its board
};

// All that one user's processes have done on one device since a board was made.
struct Tally {
  Nanoseconds board = 0;  // its birth
  uid_t user = 0;
  DeviceIdentity device;
  Counts counts;
};

// Each look also leaves its time on the board, for the next to tell who has been idle since.
std::vector<ProcessView> view_processes(const std::vector<Board>& boards);
std::vector<Tally> tally_boards(const std::vector<Board>& boards);

}  // namespace vramshim
