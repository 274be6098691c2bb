// A file that a traced process had loaded, as it is on this machine now.
#pragma once

#include <elfutils/libdwfl.h>

#include <memory>

#include "cli/report/debug_info.h"
#include "cli/report/symbol_store.h"

namespace vramshim::report {

class Binary {
 public:
  enum class State { usable, missing, changed };

  // Takes the recorded path, unless the store has a copy with more to tell. Only the same build.
  Binary(const trace::Module& module, SymbolStore& store);
  Binary(const Binary&) = delete;

  State state() const { return state_; }
  // Whether it has debug information that this libdw cannot decompress.
  bool is_compressed_by_zstd() const { return is_compressed_by_zstd_; }

  // Innermost first, and never empty. What is not known is empty.
  std::vector<SourceCall> calls_at(uint64_t address);

 private:
  State open(const std::string& path, const trace::Module& module);
  void index();

  std::string name_;
  bool is_compressed_by_zstd_ = false;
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
