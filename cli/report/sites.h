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
      : profile_(profile), binary_folders_(std::move(binary_folders)) {}

  // The tables must outlive the calls of `of_stack`.
  void begin_trace(const trace::Tables& tables);
  uint32_t of_stack(uint32_t stack);

  // Says what kept names or lines from being found.
  void add_notes() const;

 private:
  using Locations = std::vector<uint32_t>;

  struct KnownBinary {
    KnownBinary(const trace::Module& module, const std::vector<std::string>& folders)
        : binary(module, folders) {}

    Binary binary;
    std::map<uint64_t, Locations> by_address;
  };

  uint32_t intern(const Profile::Location& location);
  Locations locate(const trace::Frame& frame);
  Locations locate_in(const trace::Module& module, uint64_t address);

  Profile& profile_;
  const std::vector<std::string> binary_folders_;
  std::map<std::tuple<std::string, std::string, uint64_t, Nanoseconds>, KnownBinary> binaries_;
  std::map<Profile::Location, uint32_t> location_numbers_;
  std::map<Locations, uint32_t> site_numbers_;
  std::set<std::string> missing_, changed_, stripped_, without_lines_;
  bool saw_no_stack_ = false;

  const trace::Tables* tables_ = nullptr;
  std::vector<std::optional<Locations>> by_frame_;
};

}  // namespace vramshim::report
