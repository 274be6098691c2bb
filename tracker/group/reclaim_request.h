// One allocation's appeal to the other members for their idle blocks.
#pragma once

#include <map>
#include <string>

#include "tracker/group/membership.h"

namespace vramshim {

class ReclaimRequest {
 public:
  explicit ReclaimRequest(const Membership& membership) : membership_(membership) {}

  const Membership& membership() const { return membership_; }

  // True once `shortfall` gives 0; false once that is hopeless, or the holders have had their time.
  bool await_room(FunctionRef<size_t()> shortfall);

  // If the driver may still be freeing `bytes` of a dead member's, waits a moment and says so.
  bool await_departed(size_t bytes) const;

  // Names the members that were asked and kept their blocks; or is empty.
  std::string holdouts() const;

 private:
  struct Request {
    uint64_t number = 0;  // 0 once it is answered
    size_t bytes = 0;
    Nanoseconds made = 0;
    uint64_t reclaimed_before = 0;
    int fruitless = 0;
  };

  // Returns the bytes that peers might yet give.
  size_t ask_peers(size_t missing);

  const Membership& membership_;
  const Nanoseconds began_ = now();
  Nanoseconds last_gift_ = began_;
  std::map<const GroupEntry*, Request> requests_;
};

}  // namespace vramshim
