// Two runs side by side, and the forms in which they are shown.
#pragma once

#include "cli/report/diff/match.h"
#include "cli/report/text.h"

namespace vramshim::report {

struct Comparison {
  struct Part {
    std::string title;
    uint64_t old_peak = 0;
    uint64_t new_peak = 0;
    int64_t suppressed = 0;  // of the change. Those sites are not among the pairs
    std::vector<SitePair> pairs;

    std::string headline() const;
  };

  Profile before;
  Profile after;
  std::vector<std::string> heading;  // what each run was, and the notes
  std::vector<Part> parts;           // the devices first
};

// "+1 MiB" or "-1 MiB".
std::string change_phrase(int64_t bytes);
// The rows that the style allows.
std::string pairs_text(const Comparison& comparison, std::span<const SitePair> pairs,
                       const Style& style);
// The frames that such a row shows, for each pair.
std::vector<std::vector<std::string>> frames_of_pairs(const Comparison& comparison,
                                                      std::span<const SitePair> pairs,
                                                      const Style& style);
std::string comparison_page(const Comparison& comparison, const Style& style);

}  // namespace vramshim::report
