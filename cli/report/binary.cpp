#include "cli/report/binary.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tracker/stacks/function_names.h"

namespace vramshim::report {
namespace {

std::string_view build_id_of(Dwfl_Module* module) {
  const unsigned char* bytes = nullptr;
  GElf_Addr address = 0;
  const int size = dwfl_module_build_id(module, &bytes, &address);
  if (size <= 0) return {};
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
}

}  // namespace

Binary::Binary(const trace::Module& module, const std::vector<std::string>& folders)
    : name_(std::filesystem::path(module.path).filename()), debug_path_(":.debug:/usr/lib/debug") {
  // Else libdw sends the build IDs of the user's programs to a server, and waits for it.
  unsetenv("DEBUGINFOD_URLS");
  std::vector<std::string> paths{module.path};
  for (const std::string& folder : folders) {
    paths.push_back(std::filesystem::path(folder) / name_);
    debug_path_ += ":" + std::filesystem::absolute(folder).string();
  }
  debug_path_pointer_ = debug_path_.data();
  callbacks_.find_debuginfo = dwfl_standard_find_debuginfo;
  callbacks_.debuginfo_path = &debug_path_pointer_;

  for (const std::string& path : paths) {
    const State found = open(path, module);
    if (found != State::missing) state_ = found;
    if (found == State::usable) {
      index();
      return;
    }
  }
}

Binary::State Binary::open(const std::string& path, const trace::Module& module) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      access(path.c_str(), R_OK) != 0) {
    return State::missing;
  }
  session_.reset(dwfl_begin(&callbacks_));
  // Placed so that its addresses are those of the file.
  module_ = dwfl_report_elf(session_.get(), name_.c_str(), path.c_str(), -1, 0, true);
  dwfl_report_end(session_.get(), nullptr, nullptr);
  if (module_ == nullptr || build_id_of(module_) != module.build_id) return State::changed;
  const bool is_untouched = static_cast<uint64_t>(status.st_size) == module.file_size &&
                            to_nanoseconds(status.st_mtim) == module.modified;
  return !module.build_id.empty() || is_untouched ? State::usable : State::changed;
}

void Binary::index() {
  // libdw's own look-up reads every symbol for each address.
  const int count = dwfl_module_getsymtab(module_);
  for (int index = 1; index < count; ++index) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module_, index, &symbol, &address, nullptr, nullptr, nullptr);
    if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC) {
      symbols_.add(address, address + symbol.st_size, name);
    }
  }
  symbols_.sort();
  if (Dwarf* dwarf = dwfl_module_getdwarf(module_, &debug_bias_)) debug_info_.emplace(dwarf);
}

std::vector<Profile::Location> Binary::locate(uint64_t address) {
  std::vector<SourceCall> calls;
  if (debug_info_) calls = debug_info_->calls_at(address - debug_bias_);
  if (calls.empty()) calls.emplace_back();
  // For a static function or a lambda, only the symbol has the full name.
  const char* const* symbol = symbols_.find(address);
  if (symbol != nullptr && !calls.back().function.starts_with("_Z")) {
    calls.back().function = *symbol;
  }

  std::vector<Profile::Location> locations;
  for (const SourceCall& call : calls) {
    const bool is_named = !call.function.empty();
    locations.push_back(
        {.function = is_named ? demangled(call.function) : fmt::format("{}+{:#x}", name_, address),
         .file = call.file,
         .line = call.line,
         .library = name_,
         .is_inlined = &call != &calls.back(),
         .address = is_named && call.line == 0 ? address : 0});
  }
  return locations;
}

}  // namespace vramshim::report
