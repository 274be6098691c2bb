#include "cli/report/binary.h"

#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/descriptor.h"

namespace vramshim::report {
namespace {

std::string_view build_id_of(Dwfl_Module* module) {
  const unsigned char* bytes = nullptr;
  GElf_Addr address = 0;
  const int size = dwfl_module_build_id(module, &bytes, &address);
  if (size <= 0) return {};
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
}

bool has_zstd_sections(const char* path) {
  constexpr uint32_t zstd = 2;  // ELFCOMPRESS_ZSTD
  const Descriptor file(path != nullptr ? open(path, O_RDONLY | O_CLOEXEC) : -1);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file, ELF_C_READ_MMAP, nullptr), elf_end);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    if (GElf_Chdr header; gelf_getchdr(section, &header) != nullptr && header.ch_type == zstd)
      return true;
  }
  return false;
}

}  // namespace

Binary::Binary(const trace::Module& module, SymbolStore& store)
    : name_(std::filesystem::path(module.path).filename()), debug_path_(":.debug:/usr/lib/debug") {
  // Else libdw sends the build IDs of the user's programs to a server, and waits for it.
  unsetenv("DEBUGINFOD_URLS");
  debug_path_pointer_ = debug_path_.data();
  callbacks_.find_debuginfo = dwfl_standard_find_debuginfo;
  callbacks_.debuginfo_path = &debug_path_pointer_;

  int best = 0;  // of those without lines, by the count of their symbols
  std::string best_path;
  const auto has_lines_at = [&](const std::string& path) {
    const State found = open(path, module);
    if (found != State::missing && state_ != State::usable) state_ = found;
    if (found != State::usable) return false;
    Dwarf_Addr bias = 0;
    const int symbols = std::max(dwfl_module_getsymtab(module_), 0);
    if (dwfl_module_getdwarf(module_, &bias) != nullptr) return true;
    const char* debug_file = nullptr;
    dwfl_module_info(module_, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, &debug_file);
    is_compressed_by_zstd_ |= has_zstd_sections(path.c_str()) || has_zstd_sections(debug_file);
    if (symbols >= best) std::tie(best, best_path) = std::pair(symbols + 1, path);
    return false;
  };
  if (has_lines_at(module.path) || std::ranges::any_of(store.candidates(module), has_lines_at) ||
      (best > 0 && open(best_path, module) == State::usable)) {
    index();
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

std::vector<SourceCall> Binary::calls_at(uint64_t address) {
  std::vector<SourceCall> calls;
  if (debug_info_) calls = debug_info_->calls_at(address - debug_bias_);
  if (calls.empty()) calls.emplace_back();
  // For a static function or a lambda, only the symbol has the full name.
  const char* const* symbol = symbols_.find(address);
  if (symbol != nullptr && !starts_with_any(calls.back().function, {"_Z", "_R"})) {
    calls.back().function = *symbol;
  }
  return calls;
}

}  // namespace vramshim::report
