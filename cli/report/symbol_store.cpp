#include "cli/report/symbol_store.h"

#include <elfutils/libdwelf.h>
#include <fmt/core.h>
#include <fts.h>

#include <filesystem>

#include "base/descriptor.h"
#include "cli/command.h"

namespace vramshim::report {
namespace {

std::string build_id_in(const char* path) {
  const Descriptor file(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::unique_ptr<Elf, int (*)(Elf*)> elf(elf_begin(file, ELF_C_READ_MMAP, nullptr), elf_end);
  const void* id = nullptr;
  const ssize_t size =
      elf_kind(elf.get()) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf.get(), &id) : 0;
  return size > 0 ? std::string(static_cast<const char*>(id), size) : "";
}

}  // namespace

SymbolStore::SymbolStore(std::vector<std::string> folders) : folders_(std::move(folders)) {
  for (const std::string& folder : folders_) {
    if (!std::filesystem::is_directory(folder)) {
      throw CommandError(fmt::format("--binaries: '{}' is not a folder", folder));
    }
  }
}

// Stores are full of links, and fts follows them without going round in circles.
void SymbolStore::index(const std::string& folder) {
  std::array<char*, 2> roots{const_cast<char*>(folder.c_str()), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> tree(fts_open(roots.data(), FTS_LOGICAL, nullptr),
                                                 fts_close);
  while (const FTSENT* entry = tree ? fts_read(tree.get()) : nullptr) {
    if (entry->fts_info != FTS_F) continue;
    by_name_.emplace(entry->fts_name, entry->fts_path);
    if (std::string id = build_id_in(entry->fts_path); !id.empty()) {
      by_build_id_.emplace(std::move(id), entry->fts_path);
    }
  }
}

std::vector<std::string> SymbolStore::candidates(const trace::Module& module) {
  if (!std::exchange(is_indexed_, true)) {
    elf_version(EV_CURRENT);
    for (const std::string& folder : folders_) index(folder);
  }
  const auto [first, last] = module.build_id.empty()
                                 ? by_name_.equal_range(std::string(file_name_of(module.path)))
                                 : by_build_id_.equal_range(module.build_id);
  std::vector<std::string> paths;
  for (auto entry = first; entry != last; ++entry) paths.push_back(entry->second);
  return paths;
}

}  // namespace vramshim::report
