// Gathers sites whose innermost frames are the same into the rows of a list.
//
// A program that allocates through helpers of its own has one such set for everything. So a set is
// split where two large callers part, however deep that is. Small callers stay together.
#pragma once

#include <cstddef>
#include <vector>

#include "tracker/held.h"

namespace vramshim {

constexpr uint64_t usual_parts = 50;

struct SiteShare {
  uint32_t site = 0;
  Held held;
  uint64_t weight = 0;           // what the list is sorted by
  std::vector<uint32_t> frames;  // all that could be shown, innermost first
  size_t depth = 0;              // how many of them are always shown
  uint32_t group = 0;            // sites of different groups never share a row
};

struct Row {
  uint32_t site = 0;  // the first
  Held held;
  uint64_t weight = 0;
  std::vector<size_t> partings;      // the positions of the frames that tell it from other rows
  bool has_several_callers = false;  // a greater depth would split it
  std::vector<uint32_t> sites;
};

// The heaviest first. Beyond the depth, callers that each have `1 / parts` of the weight get rows
// of their own. With 0 none does.
std::vector<Row> rows_of(std::vector<SiteShare> shares, uint64_t parts = usual_parts);

}  // namespace vramshim
