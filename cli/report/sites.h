// Turns the stacks of traces into a profile's sites. A site is known by its names and lines, so it
// is the same wherever each process loaded its libraries.
#pragma once

#include <map>
#include <set>

#include "cli/report/binary.h"
#include "cli/report/profile.h"

namespace vramshim::report {

class Sites {
 public:
  Sites(Profile& profile, std::vector<std::string> binary_folders)
      : profile_(profile), store_(std::move(binary_folders)) {}

  // The tables must outlive the calls of `of_stack`.
  void begin_trace(const trace::Tables& tables);
  uint32_t of_stack(uint32_t stack);

  // Says what kept names or lines from being found.
  void add_notes() const;

 private:
  using Locations = std::vector<uint32_t>;

  uint32_t intern(const Profile::Location& location);
  Locations locate(const trace::Frame& frame);
  Locations locate_in(const trace::Module& module, const trace::Frame& frame);
  Binary& binary_of(const trace::Module& module);

  Profile& profile_;
  SymbolStore store_;
  std::map<std::tuple<std::string, std::string, uint64_t, Nanoseconds>, Binary> binaries_;
  std::map<std::pair<const Binary*, uint64_t>, std::vector<SourceCall>> calls_;
  std::map<Profile::Location, uint32_t> location_numbers_;
  std::map<std::pair<Locations, Role>, uint32_t> site_numbers_;
  std::set<std::string> missing_, changed_, stripped_, without_lines_, compressed_;
  std::set<std::string> with_rust_lines_;
  bool saw_no_stack_ = false;

  const trace::Tables* tables_ = nullptr;
  std::vector<std::optional<Locations>> by_frame_;
};

}  // namespace vramshim::report
