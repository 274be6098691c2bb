#include "tracker/stacks/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/errno_guard.h"
#include "base/loaded_object.h"
#include "base/loader.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/run.h"
#include "base/stack_room.h"
#include "tracker/stacks/digest_table.h"

namespace vramshim {
namespace {

// Where a file lies in this process.
struct Placement {
  uintptr_t start = UINTPTR_MAX;
  uintptr_t end = 0;
  uintptr_t bias = 0;
  uint64_t identity = 0;
  const Module* module = nullptr;

  bool holds(uintptr_t address) const { return start <= address && address < end; }
};

struct KnownModules {
  const pid_t process = getpid();
  Mutex mutex;  // guards the rest. Only memory is allocated under it
  std::vector<Placement> placements GUARDED_BY(mutex);
  DigestTable<Module, 256> files GUARDED_BY(mutex);
};

constinit std::atomic<KnownModules*> known_modules = nullptr;
constinit std::atomic<uint32_t> libraries_closing = 0;
constinit std::atomic<uint32_t> current_era = 0;

std::string_view loaded_build_id(const dl_phdr_info& object) {
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* notes = reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr);
    const size_t step = segment.p_align == 8 ? 8 : 4;
    for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= segment.p_memsz;) {
      Elf64_Nhdr note{};
      std::memcpy(&note, notes + at, sizeof note);
      const size_t content = round_up(at + sizeof note + note.n_namesz, step);
      if (content + note.n_descsz > segment.p_memsz) break;
      const std::string_view owner(notes + at + sizeof note, note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with(ELF_NOTE_GNU)) {
        return {notes + content, note.n_descsz};
      }
      at = round_up(content + note.n_descsz, step);
    }
  }
  return {};
}

Placement extent_of(const dl_phdr_info& object) {
  Placement place{.bias = object.dlpi_addr};
  for (const Elf64_Phdr& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    place.start = std::min(place.start, place.bias + segment.p_vaddr);
    place.end = std::max(place.end, place.bias + segment.p_vaddr + segment.p_memsz);
  }
  return place;
}

uint64_t identity_of(const dl_phdr_info& object) {
  return Digest().add(object.dlpi_addr).add(object.dlpi_name).add(loaded_build_id(object)).value;
}

// The kernel's name for the file is absolute, whatever the program called it and wherever it has
// moved since. A file that was deleted or replaced gets no size and no time.
void find_file(uintptr_t start, Module& module) {
  const std::string maps = '\n' + read_proc_file("/proc/self/maps");
  const size_t line = maps.find(fmt::format("\n{:08x}-", round_down(start, getpagesize())));
  const size_t name = line == maps.npos ? line : maps.find_first_of("/\n", line + 1);
  if (name != maps.npos && maps[name] == '/') {
    module.path = maps.substr(name, maps.find('\n', name) - name);
  }
  constexpr std::string_view deleted = " (deleted)";
  if (struct stat status{}; stat(module.path.c_str(), &status) == 0) {
    module.file_size = status.st_size;
    module.modified = to_nanoseconds(status.st_mtim);
  } else if (module.path.ends_with(deleted)) {
    module.path.resize(module.path.size() - deleted.size());
  }
}

Placement placement_of(uintptr_t address) {
  KnownModules& known = *known_modules;
  if (module_era()) {
    const Lock lock(known.mutex);
    for (const Placement& place : known.placements) {
      if (place.holds(address)) return place;
    }
  }

  Placement place;
  Module module;
  std::optional<DynamicSymbols> symbols;  // which stay loaded, since they are on this stack
  bool is_program = false;
  for_each_loaded_object([&](const dl_phdr_info& object) {
    if (!extent_of(object).holds(address)) return;
    place = extent_of(object);
    place.identity = identity_of(object);
    symbols.emplace(object);
    is_program = *object.dlpi_name == '\0';
    module.path = object.dlpi_name;
    module.build_id = loaded_build_id(object);
  });
  if (!symbols) return {};
  find_file(place.start, module);
  module.role = module_role(module.path, is_program, [&](const char* name) {
    return symbols->defines(name) || (is_program && symbols->imports(name));
  });

  const Lock lock(known.mutex);
  place.module = &known.files.find_or_add(
      Digest().add(module.path).add(module.build_id).add(module.file_size).add(module.modified),
      [&] { return module; });
  if (std::ranges::count(known.placements, place.identity, &Placement::identity) == 0) {
    known.placements.push_back(place);
  }
  return place;
}

void notice_unloads(KnownModules& known) try {
  // Listed first: what another thread loads and meets from here on must not seem to be gone.
  std::vector<uint64_t> gone;
  {
    const Lock lock(known.mutex);
    for (const Placement& place : known.placements) gone.push_back(place.identity);
  }
  for_each_loaded_object(
      [&](const dl_phdr_info& object) { std::erase(gone, identity_of(object)); });
  if (gone.empty()) return;
  const Lock lock(known.mutex);
  std::erase_if(known.placements,
                [&](const Placement& place) { return std::ranges::count(gone, place.identity); });
  ++current_era;
} catch (const std::bad_alloc&) {
  // Any of them may be gone. They are found again when they are next met.
  const Lock lock(known.mutex);
  known.placements.clear();
  ++current_era;
}

}  // namespace

void start_modules() { known_modules = new KnownModules; }

Frame native_frame(uintptr_t returns_to) {
  const Placement place = placement_of(returns_to - 1);
  return {place.module, returns_to - 1 - place.bias};
}

std::optional<uint32_t> module_era() {
  return libraries_closing == 0 ? std::optional(current_era.load()) : std::nullopt;
}

int close_library(void* handle) {
  static constinit std::atomic<int (*)(void*)> next_dlclose = nullptr;
  auto* close = next_dlclose.load();
  if (close == nullptr && find_symbol(close, RTLD_NEXT, "dlclose")) next_dlclose = close;

  ++libraries_closing;
  const int result = close(handle);
  // In a forked child our lock may be held for good.
  if (KnownModules* known = known_modules; known != nullptr && known->process == getpid()) {
    const ErrnoGuard errno_guard;
    make_stack_room([&] { notice_unloads(*known); });
  }
  --libraries_closing;
  return result;
}

}  // namespace vramshim
