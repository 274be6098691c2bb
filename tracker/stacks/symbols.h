// Function names and source lines, read from the modules' files with libdw.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "tracker/stacks/stacks.h"

struct Dwfl;
struct Dwfl_Module;

namespace vramshim {

// What is not known is empty.
struct SourcePlace {
  std::string function;  // demangled
  std::string file;
  int line = 0;
  bool is_rust = false;

  void name_by(std::string_view symbol);
};

// For one message of one thread: it holds files open. Making one takes the loader's lock.
class SymbolReader {
 public:
  SymbolReader();
  ~SymbolReader();

  // The functions inlined at a native frame, innermost first, and last the one that holds them.
  const std::vector<SourcePlace>& places_of(const Frame& frame);

  bool lacked_libdw() const { return dw_ == nullptr && !places_.empty(); }

  struct Libdw;

 private:
  Dwfl_Module* open(const Module& module);

  std::unique_ptr<Libdw> dw_;  // null if the library is missing
  std::vector<Dwfl*> sessions_;
  std::map<const Module*, Dwfl_Module*> files_;
  std::map<std::pair<const Module*, uint64_t>, std::vector<SourcePlace>> places_;
};

}  // namespace vramshim
