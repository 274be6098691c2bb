// Lists of sites and of libraries, for the text report.
#pragma once

#include <span>

#include "cli/report/text.h"
#include "cli/report/words.h"
#include "tracker/stacks/rows.h"

namespace vramshim::report {

// The binary that made the call, and the Python package that led there; or the sub-allocator.
std::string library_of(const Profile& profile, const Profile::Site& site);

class SiteList {
 public:
  using Uses = std::span<const Profile::SiteUse>;
  using Figure = Held Profile::Figures::*;

  SiteList(const Profile& profile, const Style& style, Lines& lines);

  // The largest first, by bytes; for `allocated`, by count.
  void add_sites(Uses uses, Figure figure);
  void add_stack(const std::string& figures, uint32_t site) {
    lines_.add_stack(figures, frames_of(site, {}));
  }
  // Only if there are several.
  void add_libraries(Uses uses);

  // For each site its usual frames, and those that tell it from the others.
  std::vector<std::vector<std::string>> frames_told_apart(std::span<const uint32_t> sites) const;

 private:
  SiteShare share_of(uint32_t site, Held held, uint64_t weight) const;
  // `partings` are the positions of frames to show beyond the depth.
  std::vector<std::string> frames_of(uint32_t site, std::span<const size_t> partings) const;
  std::vector<uint32_t> shown_frames(uint32_t site, size_t depth) const;
  std::string describe(const Profile::Location& location) const;

  const Profile& profile_;
  const Style& style_;
  Lines& lines_;
  std::string working_folder_;  // with its last slash
};

}  // namespace vramshim::report
