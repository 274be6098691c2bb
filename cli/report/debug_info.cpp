#include "cli/report/debug_info.h"

#include <dwarf.h>

#include <filesystem>
#include <utility>

namespace vramshim::report {
namespace {

template <typename Value>
void add_ranges(Ranges<Value>& ranges, Dwarf_Die* die, const Value& value) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &begin, &end)) > 0;) {
    ranges.add(begin, end, value);
  }
}

const char* text_attribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

Dwarf_Word number_attribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
  return number;
}

std::string function_name(Dwarf_Die* die) {
  for (const unsigned attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (const char* name = text_attribute(die, attribute)) return name;
  }
  return "";
}

std::string source_path(Dwarf_Die* unit, const char* file) {
  if (file == nullptr) return "";
  const char* folder = text_attribute(unit, DW_AT_comp_dir);
  return (std::filesystem::path(folder != nullptr ? folder : "") / file).lexically_normal();
}

// Where an inlined function was called, in a function that is still to be named.
SourceCall call_of(Dwarf_Die* unit, Dwarf_Die* inlined) {
  Dwarf_Files* files = nullptr;
  if (dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {};
  const char* file =
      dwarf_filesrc(files, number_attribute(inlined, DW_AT_call_file), nullptr, nullptr);
  return {"", source_path(unit, file),
          static_cast<int>(number_attribute(inlined, DW_AT_call_line))};
}

bool enter_child_at(Dwarf_Die& scope, uint64_t address) {
  Dwarf_Die child;
  for (int end = dwarf_child(&scope, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    if (dwarf_haspc(&child, address) > 0) {
      scope = child;
      return true;
    }
  }
  return false;
}

}  // namespace

DebugInfo::DebugInfo(Dwarf* dwarf) {
  Unit unit{};
  uint8_t type = 0;
  for (Dwarf_CU* next = nullptr;
       dwarf_get_units(dwarf, next, &next, nullptr, &type, &unit.lines, &unit.functions) == 0;) {
    if (type != DW_UT_skeleton || unit.functions.addr == nullptr) unit.functions = unit.lines;
    add_ranges(units_, &unit.lines, unit);
  }
  units_.sort();
}

Ranges<Dwarf_Die>& DebugInfo::functions_of(Unit& unit) {
  const auto [entry, is_new] = functions_by_unit_.try_emplace(unit.lines.addr);
  if (is_new) {
    const auto add = [](Dwarf_Die* function, void* ranges) -> int {
      add_ranges(*static_cast<Ranges<Dwarf_Die>*>(ranges), function, *function);
      return DWARF_CB_OK;
    };
    dwarf_getfuncs(&unit.functions, add, &entry->second, 0);
    entry->second.sort();
  }
  return entry->second;
}

std::vector<SourceCall> DebugInfo::calls_at(uint64_t address) {
  Unit* unit = units_.find(address);
  Dwarf_Line* row = unit != nullptr ? dwarf_getsrc_die(&unit->lines, address) : nullptr;
  if (row == nullptr) return {};

  std::vector<SourceCall> calls;
  std::string function;
  if (const Dwarf_Die* outermost = functions_of(*unit).find(address)) {
    Dwarf_Die scope = *outermost;
    function = function_name(&scope);
    while (enter_child_at(scope, address)) {
      if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
      calls.push_back(call_of(&unit->lines, &scope));
      calls.back().function = std::exchange(function, function_name(&scope));
    }
  }
  calls.push_back({function, source_path(&unit->lines, dwarf_linesrc(row, nullptr, nullptr))});
  dwarf_lineno(row, &calls.back().line);
  std::ranges::reverse(calls);
  return calls;
}

}  // namespace vramshim::report
