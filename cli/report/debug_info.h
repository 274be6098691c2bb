// From an address to source lines, by DWARF. It keeps its own indexes: libdw's need a section that
// clang (and so hipcc) leaves out, and miss lambdas and code from link-time optimisation.
#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <string>

#include "cli/report/ranges.h"
#include "cli/trace/reader.h"

namespace vramshim::report {

using trace::SourceCall;

class DebugInfo {
 public:
  explicit DebugInfo(Dwarf* dwarf);

  // Innermost first; all but the last are inlined. Empty if the address has no line.
  std::vector<SourceCall> calls_at(uint64_t address);

 private:
  struct Unit {
    Dwarf_Die lines;
    Dwarf_Die functions;  // another file's, with -gsplit-dwarf
  };

  Ranges<Dwarf_Die>& functions_of(Unit& unit);

  Ranges<Unit> units_;
  std::map<const void*, Ranges<Dwarf_Die>> functions_by_unit_;
};

}  // namespace vramshim::report
