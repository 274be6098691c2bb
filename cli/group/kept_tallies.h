// A board goes with a reboot, and systemd may remove one when its user logs out. So a file of
// metrics carries its tallies in comments, for the next run to go on from.
#pragma once

#include <istream>

#include "cli/group/processes.h"

namespace vramshim {

std::string tallies_as_comments(const std::vector<Tally>& tallies);

// Any other line is passed over.
std::vector<Tally> tallies_in_comments(std::istream& metrics);

// No count is lower than it was. Boards that have gone are summed under a birth of 0.
std::vector<Tally> carried_on(const std::vector<Tally>& earlier, const std::vector<Tally>& present);

}  // namespace vramshim
