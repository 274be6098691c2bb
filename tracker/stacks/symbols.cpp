#include "tracker/stacks/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/loader.h"
#include "tracker/stacks/function_names.h"

namespace vramshim {

// clang-format off
#define VRAMSHIM_LIBDW_FUNCTIONS(X) \
  X(dwarf_attr_integrate) X(dwarf_child) X(dwarf_filesrc) X(dwarf_formstring) X(dwarf_formudata) \
  X(dwarf_getsrc_die) X(dwarf_getsrcfiles) X(dwarf_lineno) X(dwarf_linesrc) X(dwarf_ranges) \
  X(dwarf_siblingof) X(dwarf_tag) X(dwfl_begin) X(dwfl_build_id_find_debuginfo) X(dwfl_end) \
  X(dwfl_module_addrinfo) X(dwfl_module_build_id) X(dwfl_module_getelf) X(dwfl_module_nextcu) \
  X(dwfl_report_elf) X(dwfl_report_end)
// clang-format on

struct SymbolReader::Libdw {
#define VRAMSHIM_DECLARE(name) decltype(&::name) name = nullptr;
  VRAMSHIM_LIBDW_FUNCTIONS(VRAMSHIM_DECLARE)
#undef VRAMSHIM_DECLARE
  Dwfl_Callbacks callbacks{};

  bool load() {
    void* library = load_privately("libdw.so.1");
    bool complete = library != nullptr;
#define VRAMSHIM_LOOK_UP(name) complete = complete && find_symbol(name, library, #name);
    VRAMSHIM_LIBDW_FUNCTIONS(VRAMSHIM_LOOK_UP)
#undef VRAMSHIM_LOOK_UP
    // This one only looks under /usr/lib/debug. The standard one may ask a debuginfod server.
    callbacks.find_debuginfo = dwfl_build_id_find_debuginfo;
    return complete;
  }
};

namespace {

using Libdw = SymbolReader::Libdw;

std::string or_empty(const char* text) { return text != nullptr ? text : ""; }

std::string function_name(const Libdw& dw, Dwarf_Die& function) {
  Dwarf_Attribute value;
  for (const int attribute : {DW_AT_linkage_name, DW_AT_name}) {
    const char* name = dw.dwarf_formstring(dw.dwarf_attr_integrate(&function, attribute, &value));
    if (name != nullptr) return name;
  }
  return {};
}

Dwarf_Word number_of(const Libdw& dw, Dwarf_Die& entry, int attribute) {
  Dwarf_Attribute value;
  Dwarf_Word number = 0;
  dw.dwarf_formudata(dw.dwarf_attr_integrate(&entry, attribute, &value), &number);
  return number;
}

// Unlike dwarf_haspc, it ignores code that the linker dropped, and so moved to address 0.
bool covers(const Libdw& dw, Dwarf_Die& entry, Dwarf_Addr address) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dw.dwarf_ranges(&entry, next, &base, &begin, &end)) > 0;) {
    if (begin != 0 && begin <= address && address < end) return true;
  }
  return false;
}

// Innermost first. Unlike dwarf_getscopes, it finds functions within namespaces and local classes.
bool find_inlined(const Libdw& dw, Dwarf_Die& parent, Dwarf_Addr address,
                  std::vector<Dwarf_Die>& inlined) {
  Dwarf_Die child;
  for (int end = dw.dwarf_child(&parent, &child); end == 0;
       end = dw.dwarf_siblingof(&child, &child)) {
    if (find_inlined(dw, child, address, inlined) || covers(dw, child, address)) {
      if (dw.dwarf_tag(&child) == DW_TAG_inlined_subroutine) inlined.push_back(child);
      return true;
    }
  }
  return false;
}

std::vector<SourcePlace> source_lines(const Libdw& dw, Dwfl_Module* file, Dwarf_Addr address) {
  std::vector<SourcePlace> places(1);
  // Each unit is asked, because clang writes no table of their addresses.
  Dwarf_Addr bias = 0;
  Dwarf_Die* unit = nullptr;
  do {
    unit = dw.dwfl_module_nextcu(file, unit, &bias);
  } while (unit != nullptr && !covers(dw, *unit, address - bias));
  if (unit == nullptr) return places;

  if (Dwarf_Line* line = dw.dwarf_getsrc_die(unit, address - bias)) {
    places[0].file = or_empty(dw.dwarf_linesrc(line, nullptr, nullptr));
    dw.dwarf_lineno(line, &places[0].line);
  }
  Dwarf_Files* sources = nullptr;
  dw.dwarf_getsrcfiles(unit, &sources, nullptr);
  std::vector<Dwarf_Die> inlined;
  find_inlined(dw, *unit, address - bias, inlined);
  for (Dwarf_Die& call : inlined) {
    places.back().name_by(function_name(dw, call));
    places.push_back({.function = {},
                      .file = or_empty(dw.dwarf_filesrc(
                          sources, number_of(dw, call, DW_AT_call_file), nullptr, nullptr)),
                      .line = static_cast<int>(number_of(dw, call, DW_AT_call_line))});
  }
  return places;
}

// A file that was rebuilt since it was loaded would give wrong names.
bool is_same_file(const Libdw& dw, Dwfl_Module* file, const Module& module) {
  if (module.build_id.empty()) {
    struct stat status{};
    return stat(module.path.c_str(), &status) == 0 &&
           to_nanoseconds(status.st_mtim) == module.modified;
  }
  GElf_Addr unused = 0;
  const unsigned char* id = nullptr;
  dw.dwfl_module_getelf(file, &unused);
  const int size = dw.dwfl_module_build_id(file, &id, &unused);
  return size > 0 && module.build_id == std::string_view(reinterpret_cast<const char*>(id), size);
}

}  // namespace

void SourcePlace::name_by(std::string_view symbol) {
  function = demangled(symbol);
  is_rust = is_rust_symbol(symbol);
}

SymbolReader::SymbolReader() : dw_(std::make_unique<Libdw>()) {
  if (!dw_->load()) dw_.reset();
}

SymbolReader::~SymbolReader() {
  for (Dwfl* session : sessions_) dw_->dwfl_end(session);
}

// A session for each, so that all can lie at their own ELF addresses.
Dwfl_Module* SymbolReader::open(const Module& module) {
  Dwfl* session = dw_ ? dw_->dwfl_begin(&dw_->callbacks) : nullptr;
  if (session == nullptr) return nullptr;
  sessions_.push_back(session);
  Descriptor descriptor(::open(module.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (descriptor < 0) return nullptr;
  Dwfl_Module* file = dw_->dwfl_report_elf(session, "", module.path.c_str(), descriptor, 0, true);
  if (file != nullptr) descriptor.release();
  dw_->dwfl_report_end(session, nullptr, nullptr);
  return file != nullptr && is_same_file(*dw_, file, module) ? file : nullptr;
}

const std::vector<SourcePlace>& SymbolReader::places_of(const Frame& frame) {
  std::vector<SourcePlace>& places = places_[{frame.module, frame.address}];
  if (!places.empty()) return places;
  if (frame.module != nullptr && !files_.contains(frame.module)) {
    files_[frame.module] = open(*frame.module);
  }
  Dwfl_Module* file = files_[frame.module];
  if (file == nullptr) return places = {{}};

  places = source_lines(*dw_, file, frame.address);
  GElf_Off offset = 0;
  GElf_Sym symbol{};
  const char* name =
      dw_->dwfl_module_addrinfo(file, frame.address, &offset, &symbol, nullptr, nullptr, nullptr);
  if (offset < symbol.st_size) places.back().name_by(or_empty(name));
  return places;
}

}  // namespace vramshim
