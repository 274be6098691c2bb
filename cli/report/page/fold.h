// Cuts a profile's long lists down to what a page can hold, keeping what a reader looks for.
#pragma once

#include "cli/report/profile.h"

namespace vramshim {

struct FoldedSites {
  std::vector<Profile::SiteUse> kept;
  Profile::Figures rest;  // the sum of the others, so that totals stay true
  size_t rest_count = 0;
};

// The leaders by each figure take turns: a site that leaks little may allocate most often.
FoldedSites fold_sites(const std::vector<Profile::SiteUse>& sites, size_t most);

// Keeps the highest of each stretch, and the last.
std::vector<Profile::Sample> thin_timeline(const std::vector<Profile::Sample>& samples,
                                           size_t stretches);

// Keeps the highest of each stretch, and the last. A site becomes its place among those `kept`, or
// the one after them.
std::vector<Profile::Moment> thin_moments(const std::vector<Profile::Moment>& moments,
                                          const std::vector<Profile::SiteUse>& kept,
                                          size_t stretches);

// Keeps the earliest, and the last.
std::vector<Profile::Failure> thin_failures(const std::vector<Profile::Failure>& failures,
                                            size_t earliest);

}  // namespace vramshim
