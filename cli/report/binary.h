// A file that a traced process had loaded, as it is on this machine now.
#pragma once

#include <elfutils/libdwfl.h>

#include <memory>

#include "cli/report/debug_info.h"
#include "cli/report/profile.h"

namespace vramshim::report {

class Binary {
 public:
  enum class State { usable, missing, changed };

  // Takes the recorded path, or else the same name in one of the folders, but only the same build.
  Binary(const trace::Module& module, const std::vector<std::string>& folders);
  Binary(const Binary&) = delete;

  State state() const { return state_; }
  bool has_name_for(uint64_t address) { return symbols_.find(address) != nullptr; }

  // Innermost first, and never empty.
  std::vector<Profile::Location> locate(uint64_t address);

 private:
  State open(const std::string& path, const trace::Module& module);
  void index();

  std::string name_;
  State state_ = State::missing;
  std::string debug_path_;
  char* debug_path_pointer_ = nullptr;
  Dwfl_Callbacks callbacks_{};
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  Ranges<const char*> symbols_;
  std::optional<DebugInfo> debug_info_;
  Dwarf_Addr debug_bias_ = 0;
};

}  // namespace vramshim::report
