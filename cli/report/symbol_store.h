// The folders of --binaries. Files are found in them by what they are, wherever they lie and
// whatever they are called.
#pragma once

#include <map>

#include "cli/trace/reader.h"

namespace vramshim::report {

class SymbolStore {
 public:
  // Throws a CommandError if one is no folder.
  explicit SymbolStore(std::vector<std::string> folders);

  const std::vector<std::string>& folders() const { return folders_; }
  // Those with the module's build ID; or, if it has none, with its name. The first call searches.
  std::vector<std::string> candidates(const trace::Module& module);

 private:
  void index(const std::string& folder);

  std::vector<std::string> folders_;
  bool is_indexed_ = false;
  std::multimap<std::string, std::string> by_build_id_;
  std::multimap<std::string, std::string> by_name_;
};

}  // namespace vramshim::report
