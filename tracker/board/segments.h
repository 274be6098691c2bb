// Boards lie in System V shared memory, which asks least of a process. Unlike a file, a segment
// needs no descriptor and cannot be cut short, so no SIGBUS handler is needed either.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <vector>

#include "tracker/board/layout.h"

namespace vramshim {

// This user's, made if need be, and attached for good. Null if there can be none.
BoardLayout* attach_own_board();

struct Board {
  struct Detach {
    void operator()(BoardLayout* layout) const;
  };

  uid_t owner = 0;
  std::unique_ptr<BoardLayout, Detach> layout;
};

// This user's, or for root everyone's. A user has several if one was removed while it was in use.
std::vector<Board> attach_visible_boards();

// A token names a tiny segment that the kernel removes when its process ends or execs. 0 on
// failure.
int make_token();
bool is_token_gone(int token);
// The PID of the token's process as this one sees it, or 0 if it lies in a hidden namespace.
// Nothing if the process has ended, or is not that user's.
std::optional<pid_t> token_holder(int token, uid_t owner);

}  // namespace vramshim
